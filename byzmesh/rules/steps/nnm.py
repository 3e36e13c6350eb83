from byzmesh.core import Array, identity, namespace
from byzmesh.rules.blocks import BlockContext
from byzmesh.rules.context import Degree
from byzmesh.rules.geometry import remix, squared_distances, tame_statistics
from byzmesh.rules.steps import with_centre
from byzmesh.rules.weighing import equal_weights, ranks


@Degree(2, 0, "may average in the models of attackers", counts_own=True)
def nnm(own: Array, inbox: Array, ctx: BlockContext) -> tuple[Array, Array]:
    """Nearest-neighbour mixing: replace each model, the own included, by the mean of the d + 1 − b nearest to it.

    Allouah et al., 2023. Each model counts among its own nearest.

    Paper: “Fixing by Mixing: A Recipe for Optimal Byzantine ML under Heterogeneity”, arXiv:2302.01772.
    """
    tame_statistics(own, inbox, ctx)
    n = ctx.count
    apart = squared_distances(own, inbox, ctx)
    apart = namespace(own).where(identity(apart, n) > 0, -1, apart)
    matrix = equal_weights(ranks(apart) < max(1, n - ctx.b))
    if not ctx.has_own:
        matrix = with_centre(matrix)
    return remix(own, inbox, matrix), matrix
