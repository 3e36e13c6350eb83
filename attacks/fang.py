from attacks.blocks import AttackBlock, Blockwise, mean
from attacks.context import Traits
from attacks.hiding import origin
from byzmesh.core import Array, namespace, stacked, uploaded


@Blockwise()
@Traits(before=True)
def fang(ctx: AttackBlock) -> Array:
    """Per coordinate, send a step just beyond the honest steps, on the side opposite to their mean.

    This is the attack on the trimmed mean by Fang, Cao, Jia and Gong, 2020. Where the mean step is negative, let s be
    the largest honest step. The forged step is drawn uniformly between s and 2s if s is positive, and otherwise between
    s and s/2. Where the mean step is not negative, the attack is mirrored.

    Paper: “Local Model Poisoning Attacks to Byzantine-Robust Federated Learning”, arXiv:1911.11815.
    """
    start, honest = origin(ctx), ctx.honest()
    xp = namespace(start)
    up = mean(honest) < start
    edge = xp.where(up, xp.amax(honest, 1), xp.amin(honest, 1)) - start
    drawn = uploaded(stacked([ctx.rng(link).random(start.shape[1], dtype="float32") for link in ctx.links]), start)
    return start + edge * xp.where(up == (edge > 0), 1 + drawn, 1 - drawn / 2)
