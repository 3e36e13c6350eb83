import math

from byzmesh.core import Array, PositiveShare, Share, as_array, detached, on_host
from byzmesh.rules.blocks import Aggregate, BlockContext
from byzmesh.rules.context import judges_by_loss, needs_own, virtual_weights
from byzmesh.rules.geometry import distances, mix, tame_statistics
from byzmesh.rules.weighing import equal_weights, farthest


@judges_by_loss
@needs_own("judges models by their loss on the own batch, and a server has no data")
@virtual_weights("uniform")
def ubar(own: Array, inbox: Array, ctx: BlockContext, *, rho: PositiveShare = 0.4, alpha: Share = 0.5) -> Aggregate:
    """Of the ⌊rho·d⌋ nearest models, accept those whose loss on the own batch is at most that of x.

    Uniform Byzantine-resilient aggregation rule, by Guo et al., 2022. It returns alpha·x + (1 − alpha)·the mean of the
    accepted models. If no candidate passes, the one with the least loss is accepted. The nearest model is always a
    candidate.

    Paper: “Byzantine-Resilient Decentralized Stochastic Gradient Descent”, IEEE TCSVT.
    """
    import numpy as np

    tame_statistics(own, inbox, ctx)
    d = inbox.shape[1]
    count = max(1, int(rho * d + 1e-9))  # 0.29·100 falls just short of 29
    nearest = ~farthest(on_host(distances(inbox, own, ctx)), d - count)
    accepted = np.zeros_like(nearest)
    models, rows = as_array(detached(own)), as_array(detached(inbox))
    for agent, member in enumerate(ctx.members):
        bar = member.loss(models[agent], ctx.round)
        losses = {m: member.loss(rows[agent, m], ctx.round) for m in nearest[agent].nonzero()[0].tolist()}
        accepted[agent, _good_enough(losses, bar)] = True
    weights = (1 - alpha) * equal_weights(accepted)
    return mix(own, inbox, weights), weights


def _good_enough(losses: dict[int, float], bar: float) -> list[int]:
    """The rows whose loss is at most `bar`, or else the best one. A loss that is not finite never passes."""
    finite = [m for m, loss in losses.items() if math.isfinite(loss)]
    return [m for m in finite if losses[m] <= bar] or sorted(finite, key=losses.__getitem__)[:1]
