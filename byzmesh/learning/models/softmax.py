import math
from collections.abc import Sequence

from byzmesh.core import Module
from byzmesh.learning.models import Rates, Size


@Rates(
    sgd=lambda shape, power: 1 if power <= 200 else 30 / power,  # the paper's 1 suits data such as MNIST
    adam=lambda shape, power: min(0.1, 0.3 / math.sqrt(1 + power)),
    l2=0.01,
)
def softmax(shape: Sequence[int], classes: int) -> Module:
    """Softmax regression: logits W·a + bias."""
    from byzmesh.learning.modules.linear import Softmax

    return Softmax(math.prod(shape), classes)


def size(shape: Sequence[int], classes: int) -> Size:
    """What `softmax` needs for these samples. Its loss is convex."""
    features = math.prod(shape)
    return Size((features + 1) * classes, features + 2 * classes, features * classes, convex=True)
