from byzmesh.core import Array, namespace
from byzmesh.rules.blocks import Aggregate, BlockContext
from byzmesh.rules.context import Degree, virtual_weights
from byzmesh.rules.ios import scissor


@virtual_weights("uniform")
@Degree(2, 1, "still keeps one neighbour, which may be an attacker")
def faba(own: Array, inbox: Array, ctx: BlockContext) -> Aggregate:
    """Drop the neighbour farthest from the plain average, b times over. This is ios with equal weights.

    Fast aggregation against Byzantine attacks, by Xia, Tao, Hao and Li, 2019. x ← (x + Σ x_m)/(d − b + 1), over the
    remaining neighbours m.

    Paper: “FABA: An Algorithm for Fast Aggregation against Byzantine Attacks in Distributed Neural Networks”, IJCAI.
    """
    equal = namespace(own).full_like(ctx.weights, 1 / ctx.count)
    return scissor(own, inbox, equal, ctx)
