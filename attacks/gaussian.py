from attacks.blocks import AttackBlock, Blockwise
from attacks.context import Traits
from byzmesh.core import Array, NonNegative, uploaded


@Blockwise()
@Traits(sees="victim")
def gaussian(ctx: AttackBlock, *, std: NonNegative = 1.0) -> Array:
    """Fresh N(0, std²) entries, independent per attacker, victim and round.

    As in the experiments of Ye, Sun and Ling, arXiv:2506.09438.
    """
    import numpy as np

    noise = np.empty((len(ctx.links), len(ctx.initial)), np.float32)
    for link, row in zip(ctx.links, noise, strict=True):
        ctx.rng(link).standard_normal(dtype="float32", out=row)
    noise *= std
    return uploaded(noise, ctx.initial)
