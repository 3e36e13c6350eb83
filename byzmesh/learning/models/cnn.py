from collections.abc import Sequence
from typing import Literal

from byzmesh.core import Module
from byzmesh.learning.models import Rates, Size, image_shape


# The norms take the data's scale out, and leave the last layer about two inputs of size 1 for each pixel.
@Rates(
    sgd=lambda shape, power, norm: min(0.15, 20 / (shape[1] * shape[2])),
    squared=lambda shape, power, norm: 0.25 / (shape[1] * shape[2]),
    l2=5e-4,
    any_scale=True,
)
def cnn(shape: Sequence[int], classes: int, *, norm: Literal["group", "batch"] = "group") -> Module:
    """Two 3×3 convolutions of 16 and 32 channels, each with a norm, ReLU and pooling; then one linear layer."""
    from torch import nn

    from byzmesh.learning.modules.layers import normed_convolution

    channels, height, width = shape
    first = (*normed_convolution(channels, 16, norm), nn.ReLU(), nn.MaxPool2d(2))
    second = (*normed_convolution(16, 32, norm), nn.ReLU(), nn.MaxPool2d(2))
    return nn.Sequential(*first, *second, nn.Flatten(), nn.Linear(32 * (height // 4) * (width // 4), classes))


def size(shape: Sequence[int], classes: int, *, norm: str) -> Size:
    """What `cnn` needs for these samples, which must be images."""
    channels, height, width = image_shape(shape, "--model cnn")
    norms = (16 + 32) * (4 if norm == "batch" else 2)
    head = (32 * (height // 4) * (width // 4) + 1) * classes
    entries = 9 * (channels * 16 + 16 * 32) + norms + head
    return Size(entries, 120 * height * width, 5000 * height * width, statistics=2 * (16 + 32) * (norm == "batch"))
