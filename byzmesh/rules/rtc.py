from byzmesh.core import Array
from byzmesh.rules.blocks import Aggregate, BlockContext
from byzmesh.rules.context import Degree
from byzmesh.rules.geometry import distances, mix, tame_statistics
from byzmesh.rules.scc import adaptive_radius
from byzmesh.rules.weighing import clipping, farthest


@Degree(1, 1, "keeps its own model")
def rtc(own: Array, inbox: Array, ctx: BlockContext) -> Aggregate:
    """Remove, then clip: drop the b farthest neighbours, and clip the rest at scc's adaptive radius.

    Yang and Ghaderi, 2024. x ← x + Σ w_nm·clip(x_m − x, τ), over the remaining neighbours m. The weight of the dropped
    neighbours goes to the own model.

    Paper: “Byzantine-Robust Decentralized Learning via Remove-then-Clip Aggregation”, doi:10.1609/aaai.v38i19.30173.
    """
    tame_statistics(own, inbox, ctx)
    far = distances(inbox, own, ctx)
    weights = clipping(ctx.weights, far, adaptive_radius(far, ctx)) * ~farthest(far, ctx.b)
    return mix(own, inbox, weights), weights
