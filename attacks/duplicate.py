from attacks.blocks import AttackBlock, Blockwise
from attacks.context import Traits
from byzmesh.core import Array, Natural


@Blockwise()
@Traits(sees="target")
def duplicate(ctx: AttackBlock, *, target: Natural | None = None) -> Array:
    """Repeat one honest agent's model, the same for the whole run, drawn by the seed unless given.

    An attacker that does not hear the target repeats the victim's own model.
    The message is x_target: the sample-duplicating attack of Ye, Sun and Ling, arXiv:2506.09438.
    """
    return ctx.model if target is None else ctx.models([target] * len(ctx.links))
