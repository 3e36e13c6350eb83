"""Models. Each file holds one function of the same name: `model(shape, classes) -> nn.Module`.

Beside it, `size` takes the same arguments and says what the model needs, without importing torch.
"""

from collections.abc import Sequence
from dataclasses import dataclass

from byzmesh.core import BadInput


@dataclass(frozen=True)
class Size:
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
    if len(shape) != 3 or min(shape[1:]) < least:
        raise BadInput(
            f"{user} needs images of at least {least}×{least} pixels, but the samples have the shape "
            f"{tuple(shape)}. Use other data, or leave it out."
        )
    return shape[0], shape[1], shape[2]
