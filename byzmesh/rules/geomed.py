from typing import Annotated

from annotated_types import Ge

from byzmesh.core import Array, Count, ascending, namespace
from byzmesh.rules.blocks import Aggregate, BlockContext
from byzmesh.rules.context import Degree, virtual_weights
from byzmesh.rules.geometry import gram_of_all, mix, tame_statistics
from byzmesh.rules.gradients import tracked_on_host

SETTLED = 1e-4
Smoothing = Annotated[float, Ge(1e-30)]


@virtual_weights("uniform")
@Degree(2, 0, "can be steered by the attackers", counts_own=True)
def geomed(own: Array, inbox: Array, ctx: BlockContext, *, nu: Smoothing = 1e-6, iterations: Count = 50) -> Aggregate:
    """The geometric median of the own and the received models, by Weiszfeld's algorithm with the smoothing nu.

    Pillutla, Kakade and Harchaoui, 2022. x ← argmin_v Σ ‖v − x_m‖, where the sum includes the own model. The iteration
    updates the models' weights, and stops early once no weight changes by more than 1e-4.

    Paper: “Robust Aggregation for Federated Learning”, arXiv:1912.13445.
    """
    tame_statistics(own, inbox, ctx)
    products = tracked_on_host(gram_of_all(own, inbox, ctx))  # the number of steps hangs on the data
    xp = namespace(products)
    least = xp.asarray(nu * nu, dtype=xp.float64)
    squares = products.diagonal(0, 1, 2)
    # From the plain mean, one huge input would take dozens of steps to shake off.
    middle = ascending(squares)[:, squares.shape[1] // 2, None]
    weights = _inverse(squares, xp.maximum(middle, least))
    moving = xp.ones((len(own), 1), dtype=xp.bool)
    vecdot = getattr(xp, "vecdot", xp.linalg.vecdot)  # NumPy's own is a layer of calls shorter
    for _ in range(iterations):
        pull = vecdot(products, weights[:, None])
        stepped = _inverse(squares - 2 * pull + vecdot(pull, weights)[:, None], least)
        change = xp.amax(abs(stepped - weights), axis=1, keepdims=True)
        weights = xp.where(moving, stepped, weights)  # an agent that has settled takes no more steps
        moving = moving & (change > SETTLED)
        if not xp.count_nonzero(moving):
            break
    kept = ctx.of_rows(weights)
    return mix(own, inbox, kept), kept


def _inverse(squares: Array, least: Array) -> Array:
    """Weights that sum to 1, and fall with the distance."""
    weights = namespace(squares).maximum(squares, least) ** -0.5
    return weights / weights.sum(axis=1, keepdims=True)
