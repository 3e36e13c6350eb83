from attacks.blocks import AttackBlock, Blockwise
from attacks.context import Traits
from byzmesh.core import Array, Float32


@Blockwise()
@Traits(sees="victim")
def constant(ctx: AttackBlock, *, value: Float32 = 0.0) -> Array:
    """The same value in every entry.

    The message is value·(1, …, 1). It is a baseline, and from no particular paper.
    """
    messages = ctx.empty()
    messages[:] = value
    return messages
