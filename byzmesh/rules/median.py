from byzmesh.core import Array
from byzmesh.rules.blocks import Aggregate, BlockContext
from byzmesh.rules.context import Degree, virtual_weights
from byzmesh.rules.trimming import first_and_others, trimmed_mean


@virtual_weights("uniform")
@Degree(2, 0, "can be steered by the attackers", counts_own=True)
def median(own: Array, inbox: Array, ctx: BlockContext) -> Aggregate:
    """The median of the own and the received values, per coordinate.

    Yin, Chen, Ramchandran and Bartlett, 2018. x[i] ← median(x[i], x_1[i], …, x_d[i]). The median of an even number of
    values is the mean of the middle two.

    Paper: “Byzantine-Robust Distributed Learning: Towards Optimal Statistical Rates”, arXiv:1803.01498.
    """
    first, others = first_and_others(own, inbox, ctx)
    return trimmed_mean(first, others, (ctx.count - 1) // 2, trim_own=True)
