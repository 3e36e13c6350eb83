from attacks.context import AttackContext, Traits
from byzmesh.core import Array, NonNegative, as_tensor


@Traits(sees="victim")
def gaussian(ctx: AttackContext, *, std: NonNegative = 1.0) -> Array:
    """Fresh N(0, std²) entries, independent per attacker, victim and round.

    As in the experiments of Ye, Sun and Ling, arXiv:2506.09438.
    """
    noise = ctx.rng.standard_normal(len(ctx.model), dtype="float32")
    return as_tensor(noise).mul_(std).to(as_tensor(ctx.model))
