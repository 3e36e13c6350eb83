import math
from typing import Literal

from byzmesh.core import Array, Positive, ascending, namespace
from byzmesh.rules.blocks import Aggregate, BlockContext
from byzmesh.rules.context import Degree
from byzmesh.rules.geometry import distances, mix, tame_statistics
from byzmesh.rules.gradients import root
from byzmesh.rules.weighing import clipping, farthest


@Degree(1, 1, "clips as usual, but with tau=adaptive keeps its own model")
def scc(own: Array, inbox: Array, ctx: BlockContext, *, tau: Positive | Literal["adaptive"] = 0.1) -> Aggregate:
    """Self-centred clipping: x + Σ w_nm·clip(x_m − x, tau). tau=adaptive sets the radius in each round.

    He, Karimireddy and Jaggi, 2022. The adaptive radius has τ² = Σ w_nm·‖x_m − x‖²/B. The sum leaves out the b farthest
    neighbours, and B is the sum of the b largest mixing weights. With b = 0 the adaptive radius clips nothing.

    Paper: “Byzantine-Robust Decentralized Learning via ClippedGossip”, arXiv:2202.01545.
    """
    tame_statistics(own, inbox, ctx)
    far = distances(inbox, own, ctx)
    radius = adaptive_radius(far, ctx) if isinstance(tau, str) else tau
    weights = clipping(ctx.weights, far, radius)
    return mix(own, inbox, weights), weights


def adaptive_radius(far: Array, ctx: BlockContext) -> Array | float:
    """τ² = Σ w·r²/B over all but the b farthest, where B is the weight of the b heaviest neighbours."""
    if not ctx.b:
        return math.inf
    xp = namespace(far)
    heaviest = ascending(ctx.weights)[:, -ctx.b :].sum(axis=1, keepdims=True)
    near = xp.where(farthest(far, ctx.b), 0, far)
    spread = (ctx.weights * near * near).sum(axis=1, keepdims=True)
    return root(spread / heaviest)
