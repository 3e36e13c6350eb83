"""Find the form of the features that a model takes, and how its output reaches the loss and the metrics."""

import re
from collections.abc import Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from functools import partial
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn

from byzmesh.core import BadInput, PluginFailed
from byzmesh.core.plugins import Choice, blamed, seed_globals
from byzmesh.data.dataset import Dataset, Samples, Task
from byzmesh.data.forms import Form
from byzmesh.learning.building import build
from byzmesh.learning.config import Wiring
from byzmesh.learning.criteria import Criterion, loss_of, main_output, own_metric, scores_of
from byzmesh.learning.metrics.registry import METRICS
from byzmesh.learning.tasks.registry import LOSSES, TASKS
from byzmesh.learning.trial.calling import calling_of, is_a_sum
from byzmesh.learning.trial.observing import (
    changed_by_training,
    ends_in_softmax,
    gives_probabilities,
    shapes_of,
    watching_channels,
)


@dataclass(frozen=True)
class Fit:
    """What the trial found."""

    form: Form
    wiring: Wiring
    samples: Samples
    """The few that it was made on, in that form."""
    task: Task
    has_scores: bool
    """The output suits the task's own loss and metrics. With a user's loss it need not."""
    notes: list[str]
    output: Tensor | None
    """What the new model gave in evaluation."""


def fit(
    model: Choice, dataset: Dataset, forms: Sequence[Form], loss: Choice | None, metrics: Mapping[str, Choice]
) -> Fit:
    """With the first of the `forms` that works: for the model in float32 if any does, or else as it was built."""
    few, failures = replace(dataset, train=_few(dataset), test=dataset.test[:0]), []
    for as_float32 in (True, False):
        for form in forms:
            attempt = partial(_fit, model, wiring=Wiring([], False, as_float32), loss=loss, metrics=metrics)
            try:
                found = attempt(few.formed(form))
            except (BadInput, PluginFailed) as error:
                failures.append(error)
                continue
            if form.layout != forms[-1].layout and len(found.task.shape) > 1:
                with suppress(BadInput, PluginFailed):
                    found.notes.extend(
                        _on_the_layout(model, found, attempt(few.formed(replace(form, layout=forms[-1].layout))))
                    )
            return found
    telling = min(failures[: len(forms)], key=_blame_on_the_form)
    raise BadInput(str(telling)) from telling.__cause__


def batch_of(samples: Samples, task: Task) -> tuple[Tensor, Tensor]:
    """As a model and its loss get them."""
    loaded = samples.loaded()
    return torch.from_numpy(task.features(loaded.x)), torch.tensor(loaded.y)


def _few(dataset: Dataset) -> Samples:
    """Unlike targets, and the largest token, since that may lie beyond an embedding.

    Their number differs from that of the outputs, so that the two axes cannot be taken for each other.
    """
    train = dataset.train
    order = np.argsort(train.strata, kind="stable")
    largest = 0 if train.drawer or train.x.dtype.kind == "f" else int(train.x.argmax()) // train.x[0].size
    rows = [order[0], order[-1], order[len(order) // 2], largest]
    return train[np.array(rows + [order[len(order) // 4]] * (dataset.task.classes == len(rows)))]


def _blame_on_the_form(error: Exception) -> int:
    """The error to show is that of the attempt that got furthest."""
    first, last = str(error).splitlines()[0], str(error).splitlines()[-1]
    return 0 if "It was given" not in first else 2 if re.search(r"type|[Ll]ong|Byte|Double", last) else 1


def _fit(model: Choice, few: Dataset, wiring: Wiring, loss: Choice | None, metrics: Mapping[str, Choice]) -> Fit:
    task = few.task
    x, y = batch_of(few.train, task)
    advice = f"It was given a {task.dtype} batch of the shape {tuple(x.shape)}."
    blame = partial(blamed, "model", model.name, refusing=True, advice=advice)
    with blame():
        module = build(model, task, 0, replace(wiring, as_float32=False))
        notes = list(_on_precision(model, module, wiring))
        module = module.float() if wiring.as_float32 else module
        before = shapes_of(module)
        module.eval()
        seed_globals(0)
        with torch.no_grad(), watching_channels(module, x, f"The model {model.name}. {advice}"):
            output = module(x.clone())
        wiring = replace(wiring, lazy=shapes_of(module) != before)
        if not any(parameter.requires_grad for parameter in module.parameters()):
            raise BadInput(f"The model {model.name} has no parameter to train. Keep its layers in attributes.")
        trained = build(model, task, 0, wiring)(x.clone())
    misfits = [each for each in (output, trained) if scores_of(task, False, each, y) is None]
    if misfits and not loss:
        raise _misfit(model, task, misfits[0], y)
    functions = {
        name: (f"metric {each.name}", own_metric(task, each), output)
        for name, each in metrics.items()
        if METRICS.is_plugin(each.name)
    }
    functions |= {"loss": (f"loss {loss.name}", LOSSES.bind(loss), trained)} if loss else {}
    for name, (who, function, given) in functions.items():
        calling, remarks = calling_of(who, function, given, y, few.targets, whole_first=name == "loss")
        wiring, notes = replace(wiring, callings=wiring.callings | {name: calling}), notes + remarks
    with blame():
        if loss:
            _check_loss(loss, loss_of(task, wiring, loss, training=True), trained, module, x, y)
        if _has_a_logit_per_answer(task, main_output(output)):
            in_evaluation = gives_probabilities(module, x)
            module.train()
            wiring = replace(
                wiring, probabilities=in_evaluation, probabilities_in_training=gives_probabilities(module, x)
            )
        criterion = loss_of(task, wiring, loss, training=True)
        changing, numbers = changed_by_training(build(model, task, 0, wiring), criterion, x, y)
    notes += [] if loss else _on_the_output(model, trained, task)
    wiring = replace(wiring, changing=changing, numbers=numbers)
    has_scores = scores_of(task, False, output, y) is not None
    return Fit(few.form, wiring, few.train, task, has_scores, notes, main_output(output))


def _has_a_logit_per_answer(task: Task, output: Tensor | None) -> bool:
    """Then a model may have put a sigmoid on each."""
    single = task.name == "classification" and output is not None and output.shape[1:] in ((), (1,))
    return single or task.name == "multilabel"


def _on_the_layout(model: Choice, found: Fit, other: Fit) -> Iterator[str]:
    if (
        found.output is not None
        and other.output is not None
        and not torch.allclose(found.output, other.output, atol=1e-5)
    ):
        yield (
            f"The model {model.name} gets samples of the shape {tuple(found.task.shape)}, as the data has them. "
            f"It would also take {tuple(other.task.shape)}: if it was written for that, give it data of that shape."
        )


def _misfit(model: Choice, task: Task, output: Any, target: Tensor) -> BadInput:
    if (main := main_output(output)) is None:
        keys = f" with the keys {', '.join(map(str, output))}" if isinstance(output, Mapping) else ""
        found = f"{type(output).__name__}{keys}"
    else:
        found = f"the shape {tuple(main.shape)}" + " as its first output" * (main is not output)
    wanted = TASKS[task.name].wanted(tuple(target.shape), task.classes)
    return BadInput(
        f"The model {model.name} returned {found}. For {task.name} it must return {wanted} for a batch of "
        f"{len(target)}: by themselves, first in a tuple, or as `logits`. Any other output needs a --loss."
    )


def _check_loss(loss: Choice, criterion: Criterion, trained: Any, module: nn.Module, x: Tensor, y: Tensor) -> None:
    if not criterion(trained, y).requires_grad:
        raise BadInput(f"The loss {loss.name} has no gradient. Compute it with torch, and without .item() or argmax.")
    if is_a_sum(criterion, module, x, y):  # this also tries it on what the model returns in evaluation
        raise BadInput(f"The loss {loss.name} sums over the batch. Return the mean, or one value per sample.")


def _on_precision(model: Choice, module: nn.Module, wiring: Wiring) -> Iterator[str]:
    if any(each.is_complex() for each in module.parameters()):
        advice = "Keep their real and imaginary parts in a real one, and use torch.view_as_complex."
        raise BadInput(f"The model {model.name} has complex parameters, and only real ones can travel. {advice}")
    if others := {str(each.dtype).removeprefix("torch.") for each in module.parameters()} - {"float32"}:
        fate = "It is trained" if wiring.as_float32 else "Between steps, its parameters are kept and sent"
        yield f"The model {model.name} is {min(others)}. {fate} in float32."


def _on_the_output(model: Choice, output: Any, task: Task) -> list[str]:
    notes = []
    if isinstance(output, tuple | list) and len(output) > 1:
        notes.append(f"The model {model.name} is trained on the first of its outputs. A --loss would get them all.")
    if task.name in ("classification", "language") and ends_in_softmax(output):
        notes.append(f"The model {model.name} ends in a softmax, and the loss applies another. Return the logits.")
    return notes
