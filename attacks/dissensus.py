from attacks.blocks import AttackBlock, Blockwise
from attacks.context import Victim
from attacks.search import Line, Scale, scaled
from byzmesh.core import Array, weighted_sum


@Blockwise(per_victim=True)
def dissensus(ctx: AttackBlock, *, eps: float = 1.5, scale: Scale | None = None) -> Array:
    """Undo eps times the pull of the honest neighbours: x − eps·Σ w_m·(x_m − x)/B', B' being the attackers' weight.

    He, Karimireddy and Jaggi, 2022. If `scale` is given, it replaces eps.

    Paper: “Byzantine-Robust Decentralized Learning via ClippedGossip”, arXiv:2202.01545.
    """
    return scaled(ctx, Line(ctx.model, _push(ctx)), scale, [eps] * len(ctx.links))


def _push(ctx: AttackBlock) -> Array:
    offsets = ctx.honest()
    offsets -= ctx.model[:, None]
    weights = [_weights(link.victim, link.neighbours) for link in ctx.links]
    return weighted_sum(offsets, weights)


def _weights(victim: Victim, agents: list[int]) -> list[float]:
    """−w_m/B' for each agent. One that only stands in for a neighbour has no pull."""
    hostile = sum(victim.weights[m] for m in victim.byzantine)
    return [-victim.weights.get(m, 0.0) / hostile for m in agents]
