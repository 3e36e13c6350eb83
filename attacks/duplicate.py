from attacks.blocks import AttackBlock, Blockwise
from attacks.context import Traits
from byzmesh.core import Array, Natural


@Blockwise()
@Traits(sees="target")
def duplicate(ctx: AttackBlock, *, target: Natural | None = None) -> Array:
    """Repeat the model of one honest agent, the `target`, for the whole run. By default the seed picks it.

    This is the sample-duplicating attack of Ye, Sun and Ling, arXiv:2506.09438. An attacker that does not hear the
    target repeats the victim's own model.
    """
    return ctx.model if target is None else ctx.models([target] * len(ctx.links))
