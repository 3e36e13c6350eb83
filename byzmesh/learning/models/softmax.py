import math
from collections.abc import Sequence

from byzmesh.core import Module
from byzmesh.learning.models import Size


def softmax(shape: Sequence[int], classes: int) -> Module:
    """Softmax regression: logits W·a + bias, starting from zeros."""
    from byzmesh.learning.modules.linear import Softmax

    return Softmax(math.prod(shape), classes)


def size(shape: Sequence[int], classes: int) -> Size:
    return Size(
        (math.prod(shape) + 1) * classes, math.prod(shape) + 2 * classes, math.prod(shape) * classes, convex=True
    )
