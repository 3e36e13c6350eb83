"""What an attacker does to its own training."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from byzmesh.core import PluginFailed, Tensor, as_tensor
from byzmesh.core.plugins import seed_globals
from byzmesh.data.dataset import Task
from byzmesh.data.targets import IGNORED
from byzmesh.learning.tasks.registry import TASKS
from byzmesh.learning.triggers import like_batch


@dataclass(frozen=True)
class Tampering:
    """The arguments of `ctx.train`."""

    relabel: Callable[[Any, int], Any] | None = None
    poison: Callable[[Tensor, Tensor], tuple[Tensor, Tensor]] | None = None
    quiet: float | None = None

    def __post_init__(self) -> None:
        if self.quiet is not None and not 0 <= self.quiet <= 1:
            raise PluginFailed(f"ctx.train got quiet={self.quiet}. Give a share of the coordinates, from 0 to 1.")

    def batch(self, x: NDArray[Any], y: NDArray[Any], task: Task, seed: int) -> tuple[NDArray[Any], NDArray[Any]]:
        """What is trained on. The true batch stays as it is, since other agents may share its memory."""
        if not task.units or not (self.relabel or self.poison):
            return self._changed(x, y, task, seed)
        x, y = self._changed(x, task.units.restored(y), task, seed)  # an attack is written in the user's units
        return x, task.units.standardized(y)

    def _changed(self, x: NDArray[Any], y: NDArray[Any], task: Task, seed: int) -> tuple[NDArray[Any], NDArray[Any]]:
        if self.relabel:
            true, y = y, np.array(self.relabel(y.copy(), TASKS[task.name].levels or task.classes), y.dtype)
            if true.dtype.kind == "i":
                y[true == IGNORED] = IGNORED
        if self.poison:
            if not task.is_one_array:
                raise PluginFailed(
                    "ctx.train's poison is for features that are one tensor. Use relabel with this data."
                )
            seed_globals(seed)
            given = as_tensor(x).clone(), as_tensor(y.copy())
            if not isinstance(found := self.poison(*given), tuple | list) or len(found) != 2:
                raise PluginFailed(f"ctx.train's poison returned {type(found).__name__}. It must return (x, y).")
            x, y = (like_batch(new, old, "ctx.train's poison").numpy() for new, old in zip(found, given, strict=True))
            if task.name == "classification" and not 0 <= y.min() <= y.max() < task.classes:
                raise PluginFailed(f"ctx.train's poison gave labels outside 0 to {task.classes - 1}. Keep to those.")
        return x, y
