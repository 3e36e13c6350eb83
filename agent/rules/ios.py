from __future__ import annotations

from typing import TYPE_CHECKING

from agent.rules.context import Aggregate, RuleContext, virtual_weights
from agent.rules.geometry import distances, mix, tame_statistics

if TYPE_CHECKING:
    from torch import Tensor


@virtual_weights("renormalized")
def ios(own: Tensor, inbox: Tensor, ctx: RuleContext) -> Aggregate:
    """Iterative outlier scissor: b times, distrust the neighbour farthest from the weighted average.

    Wu, Chen and Ling, 2023. The average is over the own model and those still trusted, under their
    weights renormalized. At least one neighbour stays, and of two equally far the lower id goes.
    """
    tame_statistics(own, inbox, ctx)
    trusted = list(range(len(inbox)))
    weights = ctx.weights
    for _ in range(min(ctx.b, len(inbox) - 1)):
        far = distances(inbox, mix(own, inbox, weights, ctx), ctx)
        trusted.remove(max(trusted, key=far.__getitem__))
        total = ctx.own_weight + sum(ctx.weights[m] for m in trusted)
        weights = [w / total if m in trusted else 0.0 for m, w in enumerate(ctx.weights)]
    return mix(own, inbox, weights, ctx), weights
