from attacks.blocks import AttackBlock, Blockwise
from attacks.context import Traits
from attacks.links import Link
from attacks.search import Line, Scale, scaled
from byzmesh.core import Array, namespace, stacked, weighted_sum


@Blockwise(per_victim=True)
@Traits(sees="all")
def spectral(ctx: AttackBlock, *, scale: Scale = 1.0) -> Array:
    """Push the two sides of the honest graph's weakest cut apart: x + scale·u_n·Σ u_j·x_j, u its Fiedler vector.

    Gaucher, Dieuleveut and Hendrikx, 2025. u_n is the victim's entry of u. Since u sums to 0, the sum is taken over
    x_j − x. An agent that the attacker does not hear then counts as agreeing with the victim.

    Paper: “Unified Breakdown Analysis for Byzantine Robust Gossip”, arXiv:2410.10418.
    """
    return scaled(ctx, Line(ctx.model, _push(ctx)), scale, [1.0] * len(ctx.links))


def _push(ctx: AttackBlock) -> Array:
    """u_n·Σ u_j·(x_j − x), with the sum as Σ u_j·(x_j − r) + (r − x)·Σ u_j, so that an attacker's victims share it."""
    one_link_each = {link.attacker.id: link for link in ctx.links}
    sums = {attacker: _sums(ctx, link) for attacker, link in one_link_each.items()}
    push = ctx.empty()
    for link, row, model in zip(ctx.links, push, ctx.model, strict=True):
        reference, spread, total = sums[link.attacker.id]
        namespace(row).subtract(reference, model, out=row)
        row *= total
        row += spread
        row *= link.fiedler[link.victim.id]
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
