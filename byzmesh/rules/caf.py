import math

from byzmesh.core import Array, namespace
from byzmesh.rules.blocks import Aggregate, BlockContext
from byzmesh.rules.context import Degree, virtual_weights
from byzmesh.rules.geometry import gram_of_all, mix, tame_statistics
from byzmesh.rules.gradients import root, top_eigenpair, tracked_on_host

ROUNDING = 1e-9
"""A weight below this is 0. Otherwise rounding would leave a huge input a share, and that would still be large."""


@virtual_weights("uniform")
@Degree(2, 0, "can be steered by the attackers", counts_own=True)
def caf(own: Array, inbox: Array, ctx: BlockContext) -> Aggregate:
    """Covariance-bound agnostic filter: down-weight the outliers along the direction of greatest variance.

    Allouah, Guerraoui and Stephan, 2025. All n = d + 1 models start with the weight c = 1. While Σc > n − 2b, the rule
    takes the weighted mean and the top eigenpair (λ, v) of the covariance, and sets c ← c·(1 − t/max t) with
    t = (v·(x_m − mean))². It returns the mean that had the least λ. The eigenpair is computed exactly, from the n × n
    inner products.

    Paper: “Towards Trustworthy Federated Learning with Untrusted Participants”, arXiv:2505.01874.
    """
    tame_statistics(own, inbox, ctx)
    products = tracked_on_host(gram_of_all(own, inbox, ctx))  # the number of steps hangs on the data
    weights = ctx.of_rows(namespace(products).stack([_filtered(each, ctx.b) for each in products]))
    return mix(own, inbox, weights), weights


def _filtered(products: Array, b: int) -> Array:
    """The weights of one agent's n models, from their inner products."""
    xp, n, least = namespace(products), len(products), math.inf
    c = xp.ones(n, dtype=xp.float64)
    best = c / n
    while c.sum() > max(0, n - 2 * b) and xp.isfinite(products).all():
        shares = c / c.sum()
        pull, roots = products @ shares, root(shares)
        centred = products - pull[:, None] - pull + pull @ shares
        variance, axis = top_eigenpair(roots[:, None] * centred * roots)
        if variance < least:
            least, best = variance, shares
        along = xp.where(c > 0, abs(centred @ (roots * axis)), 0)
        if not along.any():
            break
        c = c * (1 - (along / along.max()) ** 2)
        c = xp.where(c < ROUNDING, 0, c)
    return best
