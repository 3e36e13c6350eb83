from collections.abc import Sequence

from byzmesh.core import Module
from byzmesh.learning.models import Rates
from byzmesh.learning.models.softmax import size as size
from byzmesh.learning.models.softmax import softmax


@Rates.of(softmax)
def linear(shape: Sequence[int], classes: int) -> Module:
    """Another name for softmax: one affine layer."""
    return softmax(shape, classes)
