from __future__ import annotations

from statistics import NormalDist
from typing import TYPE_CHECKING

from attacks.context import AttackContext

if TYPE_CHECKING:
    from torch import Tensor


def alie(ctx: AttackContext, *, scale: float | None = None) -> Tensor:
    """A little is enough: the honest neighbours' mean plus scale standard deviations, per coordinate.

    Baruch, Baruch and Goldberg, 2019. Unless it is given, the scale is Φ⁻¹((d − s)/d) with
    s = ⌊(d + 1)/2⌋ − f, for a victim with d neighbours of which f attack.
    """
    mean = ctx.honest.mean(dim=0)
    if len(ctx.honest) == 1:
        return mean
    if scale is None:
        scale = hidden_scale(len(ctx.victim.weights), len(ctx.victim.byzantine))
    # Tensor.std is many times slower along the agent axis.
    std = (ctx.honest - mean).square_().sum(dim=0).div_(len(ctx.honest) - 1).sqrt_()
    return mean.add_(std.mul_(scale))


def hidden_scale(d: int, f: int) -> float:
    supporters = (d + 1) // 2 - f
    margin = 1 / (2 * d)
    return NormalDist().inv_cdf(min(max((d - supporters) / d, margin), 1 - margin))
