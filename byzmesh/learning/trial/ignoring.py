"""Find the targets that a user's loss leaves out, such as a padding token: it has no gradient where they stand."""

import warnings
from collections.abc import Callable, Iterator
from contextlib import suppress
from typing import Any

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor

from byzmesh.core import PluginFailed
from byzmesh.data.dataset import Dataset, Samples, Task
from byzmesh.data.targets import IGNORED
from byzmesh.learning.criteria import Criterion, main_output, scores_of, with_main_output

MOST_CLASSES, MOST_VALUES = 32, 4
MOST_OUTPUTS = 2**24


def ignored_targets(
    dataset: Dataset, outputs_on: Callable[[Samples], tuple[Any, Tensor]], loss: Criterion, outputs: int
) -> list[float] | None:
    """None if it leaves targets out, but not by their value. A sample has so many `outputs`."""
    task, samples = dataset.task, _telling(dataset.train).joined(_telling(dataset.test))
    targets, idle = [], []
    count = max(1, len(samples) // max(2, MOST_OUTPUTS // max(1, outputs)))
    for first in range(count):
        output, target = outputs_on(samples[first::count])
        if (has_gradient := _has_gradient(task, loss, output, target)) is None:
            return []
        targets.append(target.flatten())
        idle.append(~has_gradient.flatten())
    target, is_idle = torch.cat(targets), torch.cat(idle)
    if task.name == "language":
        target, is_idle = target[target != IGNORED], is_idle[target != IGNORED]
    values = target[is_idle].unique()
    if len(values) > MOST_VALUES or is_idle.all() or torch.isin(target[~is_idle], values).any():
        return None
    return list(map(float, values))


def _telling(samples: Samples) -> Samples:
    """Rows with the values that padding may have, and rows without them."""
    y = samples.y.reshape(len(samples), -1)
    if y.shape[1] == 1:
        values = _commonest(y, MOST_CLASSES if y.dtype.kind == "i" else MOST_VALUES)
        rows = [row for value in (*values, 0, y.min(), y.max()) for row in np.flatnonzero(y == value)[:2]]
        return samples[np.unique(rows)]
    rows = []
    for value in {*_commonest(y, MOST_VALUES), *_commonest(y[:, 0], 1), *_commonest(y[:, -1], 1), 0, y.min(), y.max()}:
        counts = (y == value).sum(axis=1)
        rows += [counts.argmax(), counts.argmin()]
    return samples[np.unique(rows)]


def _commonest(y: NDArray[Any], most: int) -> NDArray[Any]:
    values, counts = np.unique(y[:: -(-y.size // 10**6)], return_counts=True)
    return values[np.argsort(-counts, kind="stable")[:most]]


def _has_gradient(task: Task, loss: Criterion, output: Any, target: Tensor) -> Tensor | None:
    """For each entry of the target. Made-up outputs stand in for the model's, since a right one has no gradient."""
    main, found = main_output(output), None
    assert main is not None
    for probe in _probes(main, is_flat=task.name == "language"):
        with suppress(PluginFailed, RuntimeError), warnings.catch_warnings():
            warnings.simplefilter("ignore")  # of outputs that are only being tried
            value = loss(with_main_output(output, probe), target).mean()
            scores = scores_of(task, False, torch.autograd.grad(value, probe)[0], target)
            if scores is not None and value.isfinite():
                here = _is_counted(task, scores, target)
                found = here if found is None else found | here
        if found is not None and found.all():
            break
    return found


def _is_counted(task: Task, gradient: Tensor, target: Tensor) -> Tensor:
    """At equal logits, a term on all of them pulls every token alike. Only a target that counts sets one apart."""
    if task.name != "language":
        return (gradient != 0).reshape(*target.shape, -1).any(dim=-1)
    spread = gradient.amax(dim=-1) - gradient.amin(dim=-1)
    return spread > 1e-4 * spread.max()


def _probes(like: Tensor, is_flat: bool) -> Iterator[Tensor]:
    """Small ones may pass for probabilities, and large ones lie beyond any margin. Flat ones are nearly equal."""
    generator = torch.Generator().manual_seed(0)
    for scale in (1, 10, -10) * (1 if like.numel() > 10**5 else 3):
        noise = torch.rand(like.shape, generator=generator)
        yield (0.5 + 1e-4 * noise if is_flat else scale * noise).to(like.dtype).requires_grad_()
