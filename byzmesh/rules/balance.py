import math

from byzmesh.core import NonNegative, Positive, Share
from byzmesh.core.timing import needs_total
from byzmesh.rules.context import Aggregate, Array, RuleContext, virtual_weights
from byzmesh.rules.geometry import mix, norm_and_distances, tame_statistics


@needs_total
@virtual_weights("uniform")
def balance(
    own: Array, inbox: Array, ctx: RuleContext, *, gamma: Positive = 1.0, kappa: NonNegative = 1.0, alpha: Share = 0.5
) -> Aggregate:
    """Accept the models within gamma·exp(−kappa·k/K)·‖x‖, and return alpha·x + (1 − alpha)·their mean.

    Fang et al., 2024. If none is accepted, the own model stays. Their gamma is 0.3, which the first steps of
    agents with unlike data exceed for good. 1 is the largest that refuses a model of zeros after round 0.

    Paper: “Byzantine-Robust Decentralized Federated Learning”, arXiv:2406.10416.
    """
    tame_statistics(own, inbox, ctx)
    norm, far = norm_and_distances(own, inbox, ctx)
    radius = gamma * math.exp(-kappa * ctx.round / ctx.rounds) * norm
    return blend(own, inbox, [m for m, r in enumerate(far) if r <= radius], alpha, ctx)


def blend(own: Array, inbox: Array, accepted: list[int], alpha: float, ctx: RuleContext) -> Aggregate:
    """alpha·x + (1 − alpha)·the mean of the accepted rows; x if there are none."""
    weights = [(1 - alpha) / len(accepted) if m in accepted else 0.0 for m in range(len(ctx.weights))]
    return mix(own, inbox, weights, ctx), weights
