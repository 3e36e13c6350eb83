"""Which task a user's targets pose, and the form in which its loss takes them."""

import math
from dataclasses import dataclass, field
from typing import Any

import numpy as np
from numpy.typing import NDArray

from byzmesh.core import BadInput
from byzmesh.data.units import Units

IGNORED = -100
"""A target token that does not count, as in torch's cross entropy."""
FEW_CLASSES, MOST_CLASSES, MOST_TOKENS = 20, 100_000, 10**6


@dataclass(frozen=True)
class Targets:
    """Turns targets as the user has them into classes from 0, rows of 0 and 1, real numbers or next tokens."""

    task: str
    outputs: int
    """How many classes, labels, values or tokens there are."""
    classes: list[int] | list[str] = field(default_factory=list)
    shift: bool = False
    """The targets repeat the input tokens, as Hugging Face's do."""
    one_hot: bool = False
    units: Units | None = None
    """Of a regression's targets, if they are standardized."""
    least_outputs: int = 0
    """Of the tokens, how many the targets use."""

    def encode(self, y: NDArray[Any], where: str) -> NDArray[Any]:
        """A batch of them."""
        if self.task == "classification":
            labels, classes = _labels(y, where), np.array(self.classes)
            places = np.searchsorted(classes, labels).clip(max=len(classes) - 1)
            if len(strays := labels[classes[places] != labels]):
                raise BadInput(f"{where} gave the label {strays[0]}, which it did not have when it was first read.")
            return places.astype(np.int64)
        if self.task != "language":
            return self.units.standardized(y) if self.units else y.astype(np.float32)
        tokens = y.astype(np.int64)
        return np.column_stack([tokens[:, 1:], np.full(len(y), IGNORED)]) if self.shift else tokens


def targets_of(task: str, x: NDArray[Any], y: NDArray[Any], where: str) -> Targets:
    """Check that all the targets `y` suit the task. `x` holds the first few samples."""
    if task == "classification":
        classes = np.unique(_labels(y, where))
        if len(classes) < 2:
            raise BadInput(f"{where} holds only one class. Classification needs at least two.")
        if len(classes) > MOST_CLASSES:
            raise BadInput(f"{where} has {len(classes):,} classes, and the limit is {MOST_CLASSES:,}. Merge some.")
        return Targets(task, len(classes), classes.tolist(), one_hot=y.ndim == 2 and y.shape[1] > 1)
    if y.dtype.kind not in "fiub":
        raise BadInput(f"--task {task} needs numbers, but the targets in {where} are text. Use --task classification.")
    if len(bad := np.argwhere(~(abs(y.astype(np.float64)) < 3e38))):
        raise BadInput(f"The target of sample {bad[0][0]} in {where} is not finite. Drop such samples.")
    if task == "language":
        return _tokens(x, y, where)
    if task == "multilabel" and not (y.ndim == 2 and _is_binary(y)):
        advice = "For a table, name the columns as in label=a+b+c."
        raise BadInput(f"--task multilabel needs a row of 0 and 1 for each sample, unlike {where}. {advice}")
    return Targets(task, math.prod(y.shape[1:]))


def derived_task(x: NDArray[Any], y: NDArray[Any], where: str, may_be_classes: bool) -> tuple[str, list[str]]:
    """The task that the targets plainly pose, and any note. Otherwise ask for `--task`.

    Whole numbers that look like a scale are classes only with `may_be_classes`.
    """
    y = y[:, 0] if y.shape[1:] == (1,) else y
    if y.dtype.kind not in "fiub":
        return "classification", []
    if y.ndim == 1:
        return _task_of_numbers(y, where, may_be_classes)
    if y.ndim == 2 and _is_binary(y):
        return "classification" if (y.sum(axis=1) == 1).all() else "multilabel", []
    if _repeats(x, y) or _repeats(x[:, 1:] if x.ndim == 2 else x, y[:, :-1]):
        return "language", []
    if _is_whole(y).all():
        other = "language. For a class per pixel, take regression, with a --loss of your own"
        raise _ask(f"Each target in {where} has several whole numbers", "regression", other)
    if y.ndim == 2 and (y >= 0).all() and np.allclose(y.sum(axis=1), 1, atol=1e-3):
        advice = "Give each sample's class; or --task regression, with a --loss of your own."
        raise BadInput(f"The targets in {where} look like probabilities of classes. {advice}")
    return "regression", []


def _task_of_numbers(y: NDArray[Any], where: str, may_be_classes: bool) -> tuple[str, list[str]]:
    values, counts = np.unique(y := y.astype(np.float64), return_counts=True)
    if not (whole := _is_whole(y)).all():
        if len(values) <= FEW_CLASSES and whole.mean() > 0.9 and np.isfinite(y).all():
            advice = "Correct it if they are classes, or else give --task regression."
            raise BadInput(f"The targets in {where} are a few whole numbers, but also {y[~whole][0]:g}. {advice}")
        return "regression", []
    if values[0] == IGNORED and len(values) > 2 and values[1] >= 0:
        raise BadInput(f"{where} has the label {IGNORED}, which torch's losses leave out. Drop those samples.")
    numbered = values[0] in (0, 1) and values[-1] - values[0] + 1 == len(values)
    balanced = counts.min() > 1 and np.ptp(counts) <= 1
    span = f"{len(values):,} different whole numbers from {values[0]:g} to {values[-1]:g}"
    if len(values) > FEW_CLASSES and not balanced and not (numbered and counts.min() > 2):
        raise _ask(f"The targets in {where} are {span}", "regression", "classification")
    if len(values) <= 2 or balanced or (numbered and len(values) <= FEW_CLASSES):
        return "classification", []
    if not may_be_classes:
        raise _ask(f"The targets in {where} are {span}", "regression", "classification")
    return "classification", [f"The targets are {span}, and are read as classes."]


def _ask(finding: str, one: str, other: str) -> BadInput:
    return BadInput(f"{finding}, so the task is not plain. Give --task {one} or --task {other}.")


def _tokens(x: NDArray[Any], y: NDArray[Any], where: str) -> Targets:
    if x.dtype.kind not in "iu" or x.ndim != 2 or y.shape[1:] != x.shape[1:] or not _is_whole(y).all():
        found = f"has {x.dtype} samples of the shape {x.shape[1:]} and targets of the shape {y.shape[1:]}"
        raise BadInput(f"--task language needs a text, or rows of tokens and rows of the next ones. {where} {found}.")
    counted = y[y != IGNORED]
    if not counted.size or min(x.min(), counted.min()) < 0 or (most := int(max(x.max(), y.max()))) >= MOST_TOKENS:
        raise BadInput(
            f"Number the tokens in {where} from 0 to {MOST_TOKENS - 1:,}. A target of {IGNORED} is left out."
        )
    return Targets("language", most + 1, shift=_repeats(x, y), least_outputs=int(y.max()) + 1)


def _repeats(x: NDArray[Any], y: NDArray[Any]) -> bool:
    y = y[: len(x)]
    return x.dtype.kind in "iu" and x.shape == y.shape and x.size > 0 and bool(((x == y) | (y == IGNORED)).all())


def _labels(y: NDArray[Any], where: str) -> NDArray[Any]:
    if y.ndim == 2 and y.shape[1] == 1:
        y = y[:, 0]
    elif y.ndim == 2 and y.dtype.kind in "fiub" and _is_binary(y) and (y.sum(axis=1) == 1).all():
        y = y.argmax(axis=1)
    if y.ndim == 1 and y.dtype.kind == "U":
        return y
    if y.ndim != 1 or y.dtype.kind not in "fiub" or not _is_whole(y).all() or abs(y.astype(float)).max() > 2**62:
        advice = "Give whole numbers, text or one-hot rows, or another --task."
        raise BadInput(f"{where} does not hold class labels. {advice}")
    return y.astype(np.int64)


def _is_binary(y: NDArray[Any]) -> bool:
    return bool(np.isin(y, (0, 1)).all())


def _is_whole(y: NDArray[Any]) -> NDArray[np.bool_]:
    whole: NDArray[np.bool_] = np.isfinite(y) & (y == np.floor(y)) if y.dtype.kind == "f" else np.ones(y.shape, bool)
    return whole
