from attacks.blocks import AttackBlock, Blockwise, mean
from attacks.search import Line, Scale, scaled
from byzmesh.core import Array


@Blockwise(per_victim=True)
def sign_flip(ctx: AttackBlock, *, scale: Scale = 1.0) -> Array:
    """−scale times the mean of the victim's honest neighbours.

    As in the experiments of Ye, Sun and Ling, arXiv:2506.09438, where the scale is 1.
    """
    line = Line(None, -mean(ctx.honest()))
    return scaled(ctx, line, scale, defaults=[1.0] * len(ctx.links), harmless=-1.0)
