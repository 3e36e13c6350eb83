from __future__ import annotations

from typing import TYPE_CHECKING, Annotated

from annotated_types import Gt

from agent.rules.context import Aggregate, RuleContext
from agent.rules.geometry import distances, mix, tame_statistics

if TYPE_CHECKING:
    from torch import Tensor


def scc(own: Tensor, inbox: Tensor, ctx: RuleContext, *, tau: Annotated[float, Gt(0)] = 0.1) -> Aggregate:
    """Self-centred clipping: x + Σ w_nm·clip(x_m − x, tau).

    He, Karimireddy and Jaggi, 2022. Clipping a neighbour at distance r scales its weight by tau/r.
    """
    tame_statistics(own, inbox, ctx)
    far = distances(inbox, own, ctx)
    weights = [w * tau / r if r > tau else w for w, r in zip(ctx.weights, far, strict=True)]
    return mix(own, inbox, weights, ctx), weights
