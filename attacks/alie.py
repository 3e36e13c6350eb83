from functools import cache
from statistics import NormalDist

from attacks.blocks import AttackBlock, Blockwise
from attacks.hiding import mean_and_deviation
from attacks.search import Line, Scale, scaled
from byzmesh.core import Array


@Blockwise(per_victim=True)
def alie(ctx: AttackBlock, *, scale: Scale | None = None) -> Array:
    """A little is enough: the honest neighbours' mean plus scale standard deviations, per coordinate.

    Baruch, Baruch and Goldberg, 2019. The default scale follows Wu, Chen and Ling, 2023. For a victim with d neighbours
    of which f attack, it is Φ⁻¹((d − s)/d) with s = ⌊(d + 1)/2⌋ − f. The argument of Φ⁻¹ is clamped to [1/(2d),
    1 − 1/(2d)].

    Baruch et al. derive the scale for a server, from the number of all workers, and ByzFL fixes it at 1.5. Give `scale`
    to compare with either.

    Papers: “A Little Is Enough: Circumventing Defenses For Distributed Learning”, arXiv:1902.06156;
    “Byzantine-Resilient Decentralized Stochastic Optimization with Robust Aggregation Rules”, arXiv:2206.04568.
    """
    centre, deviation = mean_and_deviation(ctx.honest())
    defaults = [hidden_scale(len(link.victim.weights), len(link.victim.byzantine)) for link in ctx.links]
    return scaled(ctx, Line(centre, deviation), scale, defaults)


@cache
def hidden_scale(d: int, f: int) -> float:
    """Φ⁻¹((d − s)/d), with its argument held within [1/2d, 1 − 1/2d]."""
    supporters = (d + 1) // 2 - f
    margin = 1 / (2 * d)
    return NormalDist().inv_cdf(min(max((d - supporters) / d, margin), 1 - margin))
