import math

from attacks.context import AttackContext, Traits
from byzmesh.core import Array, copied


@Traits(sees="victim")
def nan(ctx: AttackContext) -> Array:
    """The victim's model with one entry set to NaN, inf or −inf, in turn.

    It tests the check on every message, and is from no paper.
    """
    message = copied(ctx.model)
    message[int(ctx.rng.integers(len(message)))] = (math.nan, math.inf, -math.inf)[ctx.round % 3]
    return message
