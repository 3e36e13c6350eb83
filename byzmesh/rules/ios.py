import math

from byzmesh.core import Array, indices, namespace
from byzmesh.rules.blocks import Aggregate, BlockContext
from byzmesh.rules.context import Degree, virtual_weights
from byzmesh.rules.geometry import gram, mix, tame_statistics


@virtual_weights("renormalized")
@Degree(2, 1, "still keeps one neighbour, which may be an attacker")
def ios(own: Array, inbox: Array, ctx: BlockContext) -> Aggregate:
    """Iterative outlier scissor: drop the neighbour farthest from the weighted average, b times over.

    Wu, Chen and Ling, 2023. x ← (w_nn·x + Σ w_nm·x_m)/(w_nn + Σ w_nm), over the remaining neighbours m. The same
    average is taken before each drop. At least one neighbour always remains. Of two that are equally far, the one with
    the lower id is dropped.

    Paper: “Byzantine-Resilient Decentralized Stochastic Optimization with Robust Aggregation Rules”, arXiv:2206.04568.
    """
    return scissor(own, inbox, ctx.weights, ctx)


def scissor(own: Array, inbox: Array, weights: Array, ctx: BlockContext) -> Aggregate:
    """The iterative outlier scissor, from these weights."""
    tame_statistics(own, inbox, ctx)
    xp, d = namespace(own), inbox.shape[1]
    cuts = min(ctx.b, d - 1)
    if cuts > 0:
        products, rows = gram(inbox, own, ctx), indices(own, d)
        halves = products.diagonal(0, 1, 2) / 2
        for _ in range(cuts):
            # Half of ‖z_m − Σ w·z‖², less a term that is the same for every m.
            far = halves - xp.linalg.vecdot(products, weights[:, None])
            worst = rows == far.argmax(axis=1, keepdims=True)
            halves = xp.where(worst, -math.inf, halves)
            lost = weights * worst
            weights = (weights - lost) / (1 - lost.sum(axis=1, keepdims=True))
    return mix(own, inbox, weights), weights
