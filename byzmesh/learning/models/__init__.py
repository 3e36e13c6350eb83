"""Models. Each file holds one function of the same name: `model(shape, classes) -> nn.Module`.

Beside it, `size` takes the same arguments and says what the model needs, without importing torch.
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any, TypeVar

from byzmesh.core import BadInput

Function = TypeVar("Function", bound=Callable[..., Any])


@dataclass(frozen=True)
class Size:
    """What a model needs, from which a run's memory and time are estimated before it starts."""

    entries: int
    """Floats in the flat vector."""
    activations: int
    """Roughly, the floats per sample that a backward pass keeps."""
    products: int
    """Roughly, the multiplications per sample in a forward pass."""
    convex: bool = False
    least_batch: int = 1
    statistics: int = 0
    """How many of the entries, at the end, are BatchNorm's running statistics."""
    fixed: int = 0
    """Frozen parameters and constants, which every agent holds beside the vector."""
    outputs: int = 0
    """Floats per sample in the output, where those are many."""


Rate = Callable[..., float]
"""From the shape of a sample a, the mean of ‖a‖² and the model's options, to a step size."""


@dataclass(frozen=True)
class Rates:
    """A decorator that gives the `--lr` and `--l2` with which a model learns. The defaults are for a user's own."""

    sgd: Rate = lambda shape, power, **options: 0.015
    adam: Rate = lambda shape, power, **options: 1e-3
    squared: Rate = lambda shape, power, **options: 0.5 / (1 + power)
    """The most that SGD may take on a squared error. This is 1/L for one affine layer, with its bias's 1 counted."""
    l2: float = 0.0
    """Under SGD."""
    any_scale: bool = False
    """A norm after its first layer takes the data's scale out."""

    def __call__(self, model: Function) -> Function:
        model.__dict__["rates"] = self
        return model

    @classmethod
    def of(cls, model: Callable[..., Any]) -> "Rates":
        """What a built-in model declares, or else the defaults."""
        rates: Rates = getattr(model, "rates", cls())
        return rates


def on_tokens(model: Function) -> Function:
    """Say that a model reads rows of tokens, and gives logits for each position."""
    model.__dict__["on_tokens"] = True
    return model


def image_shape(shape: Sequence[int], user: str, least: int = 4) -> tuple[int, int, int]:
    """The channels, height and width. Other data is refused in the name of `user`, the setting that needs images."""
    if len(shape) != 3 or min(shape[1:]) < least:
        needs = f"{user} needs images of at least {least}×{least} pixels"
        raise BadInput(f"{needs}, but the samples have the shape {tuple(shape)}. Use other data, or leave it out.")
    return shape[0], shape[1], shape[2]
