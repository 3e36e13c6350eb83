from attacks.context import AttackContext
from attacks.search import Scale, scaled
from byzmesh.core.arrays import Tensor, as_array, as_tensor


def sign_flip(ctx: AttackContext, *, scale: Scale = 1.0) -> Tensor:
    """−scale times the mean of the victim's honest neighbours."""
    mean = as_array(ctx.mean)
    return scaled(ctx, lambda scale: as_tensor(mean * -scale), scale, default=1.0, harmless=-1.0)
