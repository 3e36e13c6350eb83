import math

from byzmesh.core import Array, ascending
from byzmesh.rules.blocks import Aggregate, BlockContext
from byzmesh.rules.context import Connectivity, Degree
from byzmesh.rules.geometry import distances, mix, tame_statistics
from byzmesh.rules.weighing import clipping


@Connectivity(4)
@Degree(2, 0, "clips at the smallest distance, and with d ≤ b keeps its own model")
def cs_plus(own: Array, inbox: Array, ctx: BlockContext) -> Aggregate:
    """Clipped sum: scc with the 2b-th largest distance as its radius.

    Gaucher, Dieuleveut and Hendrikx, 2025. x ← x + Σ w_nm·clip(x_m − x, τ). The 2b counts neighbours, whatever their
    weights.

    Paper: “Unified Breakdown Analysis for Byzantine Robust Gossip”, arXiv:2410.10418.
    """
    tame_statistics(own, inbox, ctx)
    far, d = distances(inbox, own, ctx), inbox.shape[1]
    if d <= ctx.b:
        tau = 0.0
    elif ctx.b:
        tau = ascending(far)[:, max(0, d - 2 * ctx.b), None]
    else:
        tau = math.inf
    weights = clipping(ctx.weights, far, tau)
    return mix(own, inbox, weights), weights
