import math
from typing import Literal

from byzmesh.core import Array, Count, Positive, ascending, keeps_a_vector, uploaded
from byzmesh.rules.blocks import Aggregate, BlockContext
from byzmesh.rules.geometry import distances_of_all, mix, tame_statistics
from byzmesh.rules.weighing import clipping, with_own_weight


@keeps_a_vector
def cc(
    own: Array,
    inbox: Array,
    ctx: BlockContext,
    *,
    tau: Positive | Literal["adaptive"] = "adaptive",
    iterations: Count = 1,
) -> Aggregate:
    """Centred clipping: v ← v + Σ w·clip(x_m − v, tau) over all models, from the previous aggregate v.

    Karimireddy, He and Jaggi, 2021. The own model is clipped too. In the first round v is the own model.

    The paper tunes a fixed radius. tau=adaptive is byzmesh's own choice, which shrinks with the step size. It is 0.15
    times the (b + 1)-th smallest distance from v, or times the (b + 1)-th largest if that is less. With b = 0 the
    adaptive radius clips nothing.

    Paper: “Learning from History for Byzantine Robust Optimization”, arXiv:2012.10333.
    """
    tame_statistics(own, inbox, ctx)
    v = ctx.recall("centre", own) if ctx.has_own else own
    shares = with_own_weight(ctx.weights) if ctx.has_own else ctx.weights
    for _ in range(iterations):
        far = distances_of_all(own, inbox, v, ctx)
        radius = _adaptive_radius(far, ctx.b) if isinstance(tau, str) else tau
        weights = clipping(shares, far, radius)
        moved = mix(v, inbox, ctx.of_rows(weights))
        if ctx.has_own:
            moved -= (v - own) * uploaded(weights[:, :1], own)
        v = moved
    if ctx.has_own:  # a server's own model is the previous aggregate already
        ctx.remember("centre", v)
    return v, ctx.of_rows(weights)


def _adaptive_radius(far: Array, b: int) -> Array | float:
    """Attackers pull by the whole radius in every round, so it is small. No b models can make it 0 or large."""
    if not b:
        return math.inf
    rank = max(0, min(b, far.shape[1] - 1 - b))
    return 0.15 * ascending(far)[:, rank, None]
