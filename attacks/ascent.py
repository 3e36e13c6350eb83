import math
from dataclasses import replace

from attacks.alie import alie
from attacks.blocks import AttackBlock, Blockwise
from attacks.context import Traits
from attacks.dissensus import dissensus
from attacks.links import Link
from attacks.search import SEARCH, harms
from attacks.sign_flip import sign_flip
from attacks.spectral import spectral
from byzmesh.core import Array, Natural, as_array, as_tensor, magnitude, stacked
from byzmesh.rules.geometry import offset_squares

SEARCHED = (alie, dissensus, sign_flip, spectral)
"""All that offer `scale=search`."""
FIRST_STEP = 0.25
"""As a share of the message's distance from the honest average. A search knows its best scale about that well."""


@Blockwise(per_victim=True)
@Traits(sees="all", tries_rule=True)
def ascent(ctx: AttackBlock, *, steps: Natural = 10) -> Array:
    """Start from the best of the searched attacks, and climb the gradient of ‖the victim's rule − the honest average‖².

    Each step follows the gradient at the best message so far. A step is kept only if it takes the victim's result
    farther from the honest average. The first step is a quarter as long as the message's distance from that average.
    The length doubles after a step that is kept, and halves after any other.

    This adaptive attack is byzmesh's own, and from no paper.
    """
    links = ctx.targets.links
    starts = _searched(ctx)
    climbed: dict[Link, tuple[Array, Array]] = {}
    messages = []
    for place, link in enumerate(links):
        proxy = ctx.proxies[link]
        candidates = stacked([each[place] for each in starts])
        if proxy not in climbed or not (climbed[proxy][0] == candidates).all():
            climbed[proxy] = candidates, _climbed(ctx, proxy, candidates, steps)
        messages.append(climbed[proxy][1])
    return stacked(messages)


def _searched(ctx: AttackBlock) -> list[Array]:
    """For each searched attack, what it would send on every link. Each keeps a memory of its own."""
    has_sides = all(link.victim.id in link.fiedler for link in ctx.links)  # a server lies in no graph
    attacks = [attack for attack in SEARCHED if has_sides or attack is not spectral]
    return [attack(replace(ctx, search=f"{attack.__name__}/"), scale=SEARCH) for attack in attacks]


def _climbed(ctx: AttackBlock, link: Link, candidates: Array, steps: int) -> Array:
    """The best message that is met on the way up from the best of the candidates."""
    found = [_harm(ctx, link, candidate) for candidate in candidates]
    most = max(found)
    best = candidates[found.index(most)]
    length = FIRST_STEP * _distance(best, ctx.picked(ctx.average, [link])[0])
    direction = None
    for _ in range(steps):
        if direction is None:
            direction = _uphill(ctx, link, best)
        if direction is None:
            break
        message = best + length * direction
        harm = _harm(ctx, link, message)
        if harm > most:
            best, most, direction = message, harm, None
            length *= 2
        else:
            length /= 2
    return best


def _harm(ctx: AttackBlock, link: Link, message: Array) -> float:
    """By the rule as the victim runs it, whose rounding may choose otherwise than autograd's."""
    if not math.isfinite(magnitude(message)):  # the victim would refuse it
        return -math.inf
    return float(harms(ctx, [link], message[None])[0])


def _uphill(ctx: AttackBlock, link: Link, message: Array) -> Array | None:
    """The harm's gradient at the length 1, or None where it is 0 or overflows."""
    import torch

    with torch.enable_grad():
        tracked = as_tensor(message).clone().requires_grad_()
        result = ctx.rule([link], tracked[None])
        offset = result.detach() - as_tensor(ctx.picked(ctx.average, [link]))
        # Only the direction counts, and the square of a huge offset would overflow.
        (gradient,) = torch.autograd.grad((result * (offset / offset.abs().max())).sum(), tracked)
    direction = as_array(gradient)
    size = _distance(direction, 0 * direction)
    return direction / size if 0 < size < math.inf else None


def _distance(first: Array, second: Array) -> float:
    return math.sqrt(offset_squares(first[None, None], second[None], len(first))[0, 0])
