"""Optimizers. Each file holds one function of the same name: `optimizer(parameters, lr) -> torch.optim.Optimizer`."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Annotated, Any, Literal, TypeVar

from annotated_types import Ge, Lt

Function = TypeVar("Function", bound=Callable[..., Any])
Decay = Annotated[float, Ge(0), Lt(1)]


@dataclass(frozen=True)
class Defaults:
    """Which of a model's step sizes suits an optimizer, and its `--l2`. None leaves that to the model."""

    family: Literal["sgd", "adam", "other"] = "other"
    l2: float | None = 0.0

    def __call__(self, optimizer: Function) -> Function:
        optimizer.__dict__["defaults"] = self
        return optimizer

    @classmethod
    def of(cls, optimizer: Callable[..., Any]) -> "Defaults":
        """What a built-in optimizer declares. A user's gets the defaults."""
        defaults: Defaults = getattr(optimizer, "defaults", cls())
        return defaults
