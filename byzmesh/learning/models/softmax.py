from __future__ import annotations

import math
from collections.abc import Sequence
from typing import TYPE_CHECKING

from byzmesh.learning.models import Size

if TYPE_CHECKING:
    from torch import nn


def softmax(shape: Sequence[int], classes: int) -> nn.Module:
    """Softmax regression: logits W·a + bias, starting from zeros."""
    from byzmesh.learning.modules.linear import Softmax

    return Softmax(math.prod(shape), classes)


def size(shape: Sequence[int], classes: int) -> Size:
    return Size(
        (math.prod(shape) + 1) * classes, math.prod(shape) + 2 * classes, math.prod(shape) * classes, convex=True
    )
