from attacks.blocks import AttackBlock, Blockwise
from attacks.context import Traits
from attacks.links import Link
from attacks.search import Line, Scale, scaled
from byzmesh.core import Array, stacked, weighted_sum


@Blockwise(per_victim=True)
@Traits(sees="all")
def spectral(ctx: AttackBlock, *, scale: Scale = 1.0) -> Array:
    """Push the two sides of the honest graph's weakest cut apart: x + scale·u_n·Σ u_j·x_j, u its Fiedler vector.

    Gaucher, Dieuleveut and Hendrikx, 2025. u sums to 0, so x_j − x can stand for x_j: an agent that is
    not heard then counts as agreeing with the victim.

    Paper: “Unified Breakdown Analysis for Byzantine Robust Gossip”, arXiv:2410.10418.
    """
    push = _push(ctx)
    push *= ctx.column([link.fiedler[link.victim.id] for link in ctx.links])
    return scaled(ctx, Line(ctx.model, push), scale, [1.0] * len(ctx.links))


def _push(ctx: AttackBlock) -> Array:
    """Σ u_j·(x_j − x), as Σ u_j·(x_j − r) + (r − x)·Σ u_j. The long sum then serves all victims of an attacker."""
    one_link_each = {link.attacker.id: link for link in ctx.links}
    sums = {attacker: _sums(ctx, link) for attacker, link in one_link_each.items()}
    push = ctx.empty()
    for place, link in enumerate(ctx.links):
        reference, spread, total = sums[link.attacker.id]
        push[place] = spread + (reference - ctx.model[place]) * total
    return push


def _sums(ctx: AttackBlock, link: Link) -> tuple[Array, Array | float, float]:
    """r, Σ u_j·(x_j − r) and Σ u_j over those that were heard. r is one of their models, so few digits cancel."""
    seen = ctx.seen(link)
    u = {j: entry for j, entry in link.fiedler.items() if j in seen}
    if not u:
        return ctx.initial, 0.0, 0.0
    reference = seen[min(u)]
    offsets = stacked([seen[j] for j in u])
    offsets -= reference
    return reference, weighted_sum(offsets, list(u.values())), sum(u.values())
