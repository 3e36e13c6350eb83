from collections.abc import Sequence
from itertools import pairwise
from typing import Literal

from byzmesh.core import Module
from byzmesh.learning.models import Rates, Size, image_shape

WIDTHS = (64, 64, 64, 128, 128, 256, 256, 512, 512)


@Rates(squared=lambda shape, power, norm: 0.5 / WIDTHS[-1], l2=5e-4, any_scale=True)
def resnet18(shape: Sequence[int], classes: int, *, norm: Literal["batch", "group"] = "batch") -> Module:
    """ResNet-18 for 32×32 images: a 3×3 stem and no early pooling (He, Zhang, Ren and Sun, 2016)."""
    from torch import nn

    from byzmesh.learning.modules.layers import GlobalMean, Residual, normed_convolution

    blocks = [Residual(before, after, norm) for before, after in pairwise(WIDTHS)]
    stem = normed_convolution(shape[0], WIDTHS[0], norm)
    return nn.Sequential(*stem, nn.ReLU(inplace=True), *blocks, GlobalMean(), nn.Linear(WIDTHS[-1], classes))


def size(shape: Sequence[int], classes: int, *, norm: str) -> Size:
    """What `resnet18` needs for these samples, which must be images."""
    channels, height, width = image_shape(shape, "--model resnet18")
    per_channel = 4 if norm == "batch" else 2
    entries = (9 * channels + per_channel) * WIDTHS[0] + (WIDTHS[-1] + 1) * classes
    for before, after in pairwise(WIDTHS):
        shortcut = (before + per_channel) * (before != after)
        entries += (9 * before + 9 * after + 2 * per_channel + shortcut) * after
    one_pixel = norm == "batch" and max(height, width) <= 8  # BatchNorm needs two values per channel
    pixels, statistics = height * width, 9600 * (norm == "batch")
    return Size(entries, 1800 * pixels, 540_000 * pixels, least_batch=2 if one_pixel else 1, statistics=statistics)
