import math

from byzmesh.core import Array, indices, namespace
from byzmesh.rules.blocks import Aggregate, BlockContext
from byzmesh.rules.context import Degree, virtual_weights
from byzmesh.rules.geometry import distances, squared_distances
from byzmesh.rules.multi_krum import krum_scores
from byzmesh.rules.trimming import first_and_others, mean_around_median
from byzmesh.rules.weighing import ranks


@virtual_weights("uniform")
@Degree(4, 2, "chooses and averages at least one, and may follow an attacker", counts_own=True)
def bulyan(own: Array, inbox: Array, ctx: BlockContext) -> Aggregate:
    """Choose n − 2b models by repeated Krum; then, per coordinate, average the n − 4b nearest to their median.

    El Mhamdi, Guerraoui and Rouault, 2018. n = d + 1 counts the own model. Krum's scores often tie in the last choices,
    and the model nearer to the own one then wins.

    Paper: “The Hidden Vulnerability of Distributed Learning in Byzantium”, arXiv:1802.07927.
    """
    xp, n = namespace(own), ctx.count
    apart = squared_distances(own, inbox, ctx)
    nearness = ranks(apart[:, 0] if ctx.has_own else distances(inbox, own, ctx))
    left = xp.ones_like(nearness, dtype=xp.bool)
    chosen = []
    for taken in range(max(1, n - 2 * ctx.b)):
        scores = krum_scores(xp.where(left[:, None], apart, math.inf), n - taken, ctx.b)
        scores = xp.where(left, scores, math.inf)
        best = left & (scores == xp.amin(scores, axis=1, keepdims=True))
        winner = xp.where(best, nearness, n).argmin(axis=1)
        left &= indices(own, n) != winner[:, None]
        chosen.append(winner)
    first, others = first_and_others(own, inbox, ctx)
    return mean_around_median(first, others, max(1, len(chosen) - 2 * ctx.b), xp.stack(chosen, axis=1))
