from attacks.blocks import AttackBlock, Blockwise, mean
from attacks.context import Traits
from attacks.hiding import origin
from byzmesh.core import Array, namespace, stacked, uploaded


@Blockwise()
@Traits(before=True)
def fang(ctx: AttackBlock) -> Array:
    """Per coordinate, a step just beyond the honest ones, on the side against their mean.

    Fang, Cao, Jia and Gong, 2020: their attack on the trimmed mean. Where the mean step is negative, it is drawn
    between the largest honest step and twice that, or half of it if it is negative. Elsewhere it is the mirror image.

    Paper: “Local Model Poisoning Attacks to Byzantine-Robust Federated Learning”, arXiv:1911.11815.
    """
    start, honest = origin(ctx), ctx.honest()
    xp = namespace(start)
    up = mean(honest) < start
    edge = xp.where(up, xp.amax(honest, 1), xp.amin(honest, 1)) - start
    drawn = uploaded(stacked([ctx.rng(link).random(start.shape[1], dtype="float32") for link in ctx.links]), start)
    return start + edge * xp.where(up == (edge > 0), 1 + drawn, 1 - drawn / 2)
