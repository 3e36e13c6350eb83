from attacks.context import Array, AttackContext
from attacks.search import Scale, scaled


def sign_flip(ctx: AttackContext, *, scale: Scale = 1.0) -> Array:
    """−scale times the mean of the victim's honest neighbours.

    As in the experiments of Ye, Sun and Ling, arXiv:2506.09438, where the scale is 1.
    """
    return scaled(ctx, lambda scale: ctx.mean * -scale, scale, default=1.0, harmless=-1.0)
