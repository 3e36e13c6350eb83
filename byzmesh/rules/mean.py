from byzmesh.core import Array
from byzmesh.rules.context import Aggregate, RuleContext
from byzmesh.rules.geometry import mix


def mean(own: Array, inbox: Array, ctx: RuleContext) -> Aggregate:
    """The weighted mean of plain decentralized SGD, with no defence: w_nn·x + Σ w_nm·x_m."""
    return mix(own, inbox, ctx.weights, ctx)
