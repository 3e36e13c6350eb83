from attacks.blocks import AttackBlock, Blockwise
from attacks.context import Traits
from attacks.hiding import origin
from attacks.links import Link
from byzmesh.core import Array, copied, namespace


@Blockwise()
@Traits(before=True)
def ipm(ctx: AttackBlock, *, eps: float = 0.1) -> Array:
    """Inner product manipulation: the victim's model before its step, moved by −eps times the mean honest step.

    Xie, Koyejo and Gupta, 2019. The mean is over the victim's honest neighbours.
    The message is x⁻ − eps·mean(x_m − x_m⁻), where ⁻ marks a model before its step.

    Paper: “Fall of Empires: Breaking Byzantine-tolerant SGD by Inner Product Manipulation”, arXiv:1903.03936.
    """
    shares = [_shares(ctx, link) for link in ctx.links]
    neighbours = [link.neighbours for link in ctx.links]
    messages, steps = copied(origin(ctx)), ctx.empty()
    for h, agents in enumerate(zip(*neighbours, strict=True)):  # one at a time, to spare a large model's memory
        namespace(steps).subtract(ctx.models(agents), ctx.before(agents), out=steps)
        steps *= ctx.column([-eps * share[h] for share in shares])
        messages += steps
    return messages


def _shares(ctx: AttackBlock, link: Link) -> list[float]:
    """Each neighbour's weight in the mean, which is over those whose step is known."""
    before = ctx.earlier[link.attacker.id]
    known = [m for m in link.neighbours if m in before and m in link.heard]
    return [1 / len(known) if m in known else 0.0 for m in link.neighbours]
