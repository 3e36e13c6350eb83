from attacks.blocks import AttackBlock, Blockwise
from attacks.context import Traits
from byzmesh.core import Array, Float32, uploaded


@Blockwise()
@Traits(sees="victim")
def huge(ctx: AttackBlock, *, value: Float32 = 1e30) -> Array:
    """Finite entries of ±value, large enough to overflow a float32 distance.

    The message is value·(±1, …, ±1), with random signs. It tests the arithmetic, and is from no paper.
    """
    # Equal entries would shift every class's logit alike, which softmax does not notice.
    signs = ctx.empty()
    for place, link in enumerate(ctx.links):
        signs[place] = uploaded(ctx.rng(link).integers(2, size=signs.shape[1], dtype="int32"), signs)
    signs *= 2
    signs -= 1
    signs *= value
    return signs
