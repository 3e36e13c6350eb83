from collections.abc import Sequence

from byzmesh.core import BadInput, Count, Module
from byzmesh.learning.models import Rates, Size, on_tokens


@on_tokens
@Rates(sgd=lambda shape, power, width, **options: min(0.3, 20 / width), l2=5e-4)
def transformer(
    shape: Sequence[int], classes: int, *, width: Count = 64, layers: Count = 2, heads: Count = 4
) -> Module:
    """For language: a causal transformer (Vaswani et al., 2017), with learned positions and pre-norm blocks."""
    from byzmesh.learning.modules.sequences import CausalTransformer

    return CausalTransformer(classes, shape[0], width, layers, heads)


def size(shape: Sequence[int], classes: int, *, width: int, layers: int, heads: int) -> Size:
    """What `transformer` needs for rows of this length."""
    if width % heads:
        raise BadInput(f"A width of {width} cannot be split over {heads} heads. Make it a multiple of heads.")
    length = shape[0]
    entries = (2 * width + 1) * classes + (length + 2) * width + layers * width * (12 * width + 13)
    activations = length * (layers * (20 * width + heads * length) + 3 * classes)
    return Size(entries, activations, length * (entries + 2 * layers * length * width), outputs=length * classes)
