"""What partitions and attacks make of the labels of a script's data. They are read as a built-in run reads them."""

from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from byzmesh.core import BadInput
from byzmesh.data.dataset import Indices, Task
from byzmesh.data.inputs import array_of
from byzmesh.data.preparation import strata_of
from byzmesh.data.targets import IGNORED, Targets, targets_of

_WHERE = "the data that shard got"
LEAST_PER_CLASS = 2
"""Whole numbers with fewer samples for each value, on average, are numbers to predict."""


@dataclass(frozen=True)
class Labels:
    """Those of all samples."""

    targets: Targets
    encoded: NDArray[Any]
    """Classes are numbered from 0. Rows of tokens of unequal lengths are left out, and all stand as 0."""
    strata: Indices
    names: list[str]
    """Of the strata."""

    @classmethod
    def of(cls, given: Any, size: int) -> "Labels":
        """Without any, all samples are of one kind."""
        if given is None:
            return cls(Targets("language", 1), np.zeros(size, np.int64), np.zeros(size, np.int64), ["all"])
        if len(given) != size:
            raise BadInput(f"shard got {len(given):,} labels for {size:,} samples. Give one for each.")
        y = array_of(given)
        if y.dtype == object:
            return cls._of_ragged(given)
        task = _task_of(y)
        if task == "language":
            targets = Targets(task, int(y.max()) + 1)
        elif task == "classification" and len(np.unique(y)) == 1:
            targets = Targets(task, 1, np.unique(y).tolist())
        else:
            targets = targets_of(task, y, y, _WHERE)
        encoded = y.astype(np.float64) if task == "regression" else targets.encode(y, _WHERE)
        names = list(map(str, targets.classes or range(targets.outputs if task == "multilabel" else 0)))
        strata, stratum_names = strata_of(task, encoded, names)
        return cls(targets, encoded, encoded.astype(np.int64) if strata is None else strata, stratum_names or names)

    @classmethod
    def _of_ragged(cls, rows: Any) -> "Labels":
        arrays = [array_of(row) for row in rows]
        if not all(each.dtype.kind in "iu" or not each.size for each in arrays):
            advice = "Give labels= a class or a number for each sample, or use --partition iid."
            raise BadInput(f"The labels in {_WHERE} are missing in places, or are no classes or numbers. {advice}")
        tokens = max(int(each.max(initial=0)) for each in arrays) + 1
        return cls(Targets("language", tokens), np.zeros(len(rows), np.int64), np.zeros(len(rows), np.int64), ["text"])

    @property
    def task(self) -> Task:
        """As an attack's tampering takes it."""
        return Task([], self.targets.outputs, 1, 0, self.targets.task)

    def encode(self, y: NDArray[Any]) -> NDArray[Any]:
        """A batch of the script's labels, as an attack gets them."""
        return self.targets.encode(y, _WHERE)

    def decode(self, y: NDArray[Any], like: NDArray[Any]) -> NDArray[Any]:
        """The other way round, in the shape and the type of the batch that they came from."""
        if self.targets.one_hot:
            return np.asarray(y[:, None] == np.arange(self.targets.outputs), like.dtype)
        if self.targets.classes:
            y = np.array(self.targets.classes)[y]
        return (y if y.dtype.kind == "U" else y.astype(like.dtype)).reshape(like.shape)


def _task_of(y: NDArray[Any]) -> str:
    """No setting names it, and it decides only how samples are grouped and how a label is flipped."""
    y = y[:, 0] if y.shape[1:] == (1,) else y
    if y.dtype.kind not in "fiub":
        return "classification"
    is_whole = y.dtype.kind != "f" or bool((y == np.floor(y)).all())
    if y.ndim == 1:
        has_classes = y.dtype.kind != "f" or (is_whole and LEAST_PER_CLASS * len(np.unique(y)) <= min(len(y), 200))
        return "classification" if has_classes else "regression"
    if y.ndim == 2 and np.isin(y, (0, 1)).all():
        return "classification" if (y.sum(axis=1) == 1).all() else "multilabel"
    return "language" if y.dtype.kind in "iu" and ((y >= 0) | (y == IGNORED)).all() else "regression"
