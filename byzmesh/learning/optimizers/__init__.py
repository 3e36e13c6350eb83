"""Optimizers. Each file holds one function of the same name: `optimizer(parameters, lr) -> torch.optim.Optimizer`."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Annotated, Any, TypeVar

from annotated_types import Ge, Lt

Function = TypeVar("Function", bound=Callable[..., Any])
Decay = Annotated[float, Ge(0), Lt(1)]


@dataclass(frozen=True)
class Defaults:
    """The `--lr` and `--l2` that suit an optimizer. None leaves one to the model and the task."""

    lr: float | None = 1e-3
    l2: float | None = 0.0
    adaptive: bool = False

    def __call__(self, optimizer: Function) -> Function:
        optimizer.__dict__["defaults"] = self
        return optimizer

    @classmethod
    def of(cls, optimizer: Callable[..., Any]) -> "Defaults":
        """What a built-in optimizer declares. A user's gets those of Adam."""
        defaults: Defaults = getattr(optimizer, "defaults", cls())
        return defaults
