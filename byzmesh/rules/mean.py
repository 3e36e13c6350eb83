from byzmesh.core import Array
from byzmesh.rules.blocks import Aggregate, BlockContext
from byzmesh.rules.geometry import mix


def mean(own: Array, inbox: Array, ctx: BlockContext) -> Aggregate:
    """The weighted mean of plain decentralized SGD, with no defence: w_nn·x + Σ w_nm·x_m.

    The attack-free case of Ye, Sun and Ling, arXiv:2506.09438.
    """
    return mix(own, inbox, ctx.weights)
