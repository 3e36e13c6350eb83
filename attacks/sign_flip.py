from attacks.context import AttackContext
from attacks.search import Scale, scaled
from byzmesh.core import Array


def sign_flip(ctx: AttackContext, *, scale: Scale = 1.0) -> Array:
    """−scale times the mean of the victim's honest neighbours."""
    return scaled(ctx, lambda scale: ctx.mean * -scale, scale, default=1.0, harmless=-1.0)
