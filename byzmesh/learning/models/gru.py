from collections.abc import Sequence

from byzmesh.core import Count, Module
from byzmesh.learning.models import Rates, Size, on_tokens


@on_tokens
@Rates(sgd=lambda shape, power, **options: 1.0, l2=5e-4)
def gru(shape: Sequence[int], classes: int, *, width: Count = 128, layers: Count = 1) -> Module:
    """For language: an embedding, gated recurrent layers (Cho et al., 2014) and a linear head."""
    from byzmesh.learning.modules.sequences import Recurrent

    return Recurrent(classes, width, layers)


def size(shape: Sequence[int], classes: int, *, width: int, layers: int) -> Size:
    """What `gru` needs for rows of this length."""
    entries, length = (2 * width + 1) * classes + layers * 6 * width * (width + 1), shape[0]
    return Size(entries, length * (8 * layers * width + 3 * classes), length * entries, outputs=length * classes)
