from attacks.context import AttackContext, Traits
from byzmesh.core import Array, Float32, namespace


@Traits(sees="victim")
def constant(ctx: AttackContext, *, value: Float32 = 0.0) -> Array:
    """The same value in every entry.

    The message is value·(1, …, 1). A baseline, from no one paper.
    """
    return namespace(ctx.model).full_like(ctx.model, value)
