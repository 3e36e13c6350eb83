"""Models. Each file holds one function of the same name: `model(shape, classes) -> nn.Module`.

Beside it, `size` takes the same arguments and says what the model needs, without importing torch.
"""

from collections.abc import Sequence
from dataclasses import dataclass

from byzmesh.core import BadInput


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


def image_shape(shape: Sequence[int], user: str, least: int = 4) -> tuple[int, int, int]:
    """The channels, height and width. Other data is refused in the name of `user`, the setting that needs images."""
    if len(shape) != 3 or min(shape[1:]) < least:
        needs = f"{user} needs images of at least {least}×{least} pixels"
        raise BadInput(f"{needs}, but the samples have the shape {tuple(shape)}. Use other data, or leave it out.")
    return shape[0], shape[1], shape[2]
