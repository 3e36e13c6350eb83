from typing import Annotated

from annotated_types import Ge, Gt

from byzmesh.core.arrays import Tensor, as_array, as_tensor
from byzmesh.rules.context import Aggregate, RuleContext
from byzmesh.rules.geometry import clipping, distances, mix, tame_statistics


def cc(
    own: Tensor,
    inbox: Tensor,
    ctx: RuleContext,
    *,
    tau: Annotated[float, Gt(0)] = 0.1,
    iterations: Annotated[int, Ge(1)] = 1,
) -> Aggregate:
    """Centred clipping: v ← v + Σ w·clip(x_m − v, tau) over all models, from the previous aggregate v.

    Karimireddy, He and Jaggi, 2021. The own model is clipped too. In the first round v is the own model.
    """
    tame_statistics(own, inbox, ctx)
    if "centre" not in ctx.state:
        ctx.state["centre"] = own.clone()
    x, v = as_array(own), as_array(centre := ctx.state["centre"])
    for _ in range(iterations):
        weights = clipping(ctx.weights, distances(inbox, centre, ctx), tau)
        (share,) = clipping([ctx.own_weight], distances(as_tensor(x[None]), centre, ctx), tau)
        out = as_array(mix(centre, inbox, weights, ctx))
        v -= x
        v *= share
        out -= v
        v[:] = out
    return as_tensor(out), weights
