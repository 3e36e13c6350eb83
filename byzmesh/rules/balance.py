import math

from byzmesh.core import Array, NonNegative, Positive, Share
from byzmesh.core.timing import needs_total
from byzmesh.rules.blocks import Aggregate, BlockContext
from byzmesh.rules.context import needs_own, virtual_weights
from byzmesh.rules.geometry import distances, mix, norms, tame_statistics
from byzmesh.rules.weighing import equal_weights


@needs_total
@needs_own("compares each model with the own trained one, and a server trains none")
@virtual_weights("uniform")
def balance(
    own: Array, inbox: Array, ctx: BlockContext, *, gamma: Positive = 1.0, kappa: NonNegative = 1.0, alpha: Share = 0.5
) -> Aggregate:
    """Accept the models within gamma·exp(−kappa·k/K)·‖x‖ of x, and return alpha·x + (1 − alpha)·their mean.

    Fang et al., 2024. If no model is accepted, the agent keeps its own. The paper takes gamma = 0.3, but agents with
    heterogeneous data leave that radius in their first steps and never return. The default, 1, is the largest gamma
    that refuses an all-zero model after round 0.

    Paper: “Byzantine-Robust Decentralized Federated Learning”, arXiv:2406.10416.
    """
    tame_statistics(own, inbox, ctx)
    radius = gamma * math.exp(-kappa * ctx.round / ctx.rounds) * norms(own, ctx)
    accepted = distances(inbox, own, ctx) <= radius
    weights = (1 - alpha) * equal_weights(accepted)
    return mix(own, inbox, weights), weights
