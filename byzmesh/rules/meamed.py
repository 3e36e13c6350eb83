from byzmesh.core import Array
from byzmesh.rules.blocks import Aggregate, BlockContext
from byzmesh.rules.context import Degree, virtual_weights
from byzmesh.rules.trimming import first_and_others, mean_around_median


@virtual_weights("uniform")
@Degree(2, 0, "can be steered by the attackers", counts_own=True)
def meamed(own: Array, inbox: Array, ctx: BlockContext) -> Aggregate:
    """Mean around the median: per coordinate, the mean of the d + 1 − b values nearest to the median.

    Xie, Koyejo and Gupta, 2018. The own value is one of the d + 1. Of two values that are equally near, the lower is
    kept.

    Paper: “Generalized Byzantine-tolerant SGD”, arXiv:1802.10116.
    """
    first, others = first_and_others(own, inbox, ctx)
    return mean_around_median(first, others, max(1, ctx.count - ctx.b))
