import math

from attacks.blocks import AttackBlock, Blockwise
from attacks.context import Traits
from byzmesh.core import Array, copied


@Blockwise()
@Traits(sees="victim")
def nan(ctx: AttackBlock) -> Array:
    """The victim's model with one entry set to NaN, inf or −inf, in turn.

    It tests the check on every message, and is from no paper.
    """
    messages = copied(ctx.model)
    for place, link in enumerate(ctx.links):
        entry = int(ctx.rng(link).integers(messages.shape[1]))
        messages[place, entry] = (math.nan, math.inf, -math.inf)[ctx.round % 3]
    return messages
