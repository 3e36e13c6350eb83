from attacks.context import AttackContext, Traits
from byzmesh.core import Array, Float32, as_tensor


@Traits(sees="victim")
def huge(ctx: AttackContext, *, value: Float32 = 1e30) -> Array:
    """Finite entries of ±value, large enough to overflow a float32 distance.

    The message is value·(±1, …, ±1), with drawn signs. It tests the arithmetic, and is from no paper.
    """
    # Equal entries would shift every class's logit alike, which softmax does not notice.
    signs = ctx.rng.integers(2, size=len(ctx.model)) * 2 - 1
    return as_tensor(ctx.model).new_tensor(signs).mul_(value)
