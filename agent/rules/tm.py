from __future__ import annotations

from typing import TYPE_CHECKING

from agent.rules.context import Aggregate, RuleContext, virtual_weights
from agent.rules.geometry import drop_extremes

if TYPE_CHECKING:
    from torch import Tensor


@virtual_weights("uniform")
def tm(own: Tensor, inbox: Tensor, ctx: RuleContext) -> Aggregate:
    """Trimmed mean: per coordinate, drop the b largest and b smallest received values.

    The rest are averaged with the own value, unweighted (BRIDGE-T; Fang, Yang and Bajwa, 2022).
    With d ≤ 2b neighbours it takes the median of the own and the received values.
    """
    width = ctx.scratch.shape[1]
    for start in range(0, len(own), width):
        part = slice(start, start + width)
        rows, out = list(inbox[:, part]), ctx.out[part].copy_(own[part])
        spare = ctx.scratch[0, : len(out)]
        if len(inbox) > 2 * ctx.b:
            kept = [out, *drop_extremes(rows, ctx.b, spare)]
        else:
            kept = drop_extremes([out, *rows], len(inbox) // 2, spare)
        for row in kept[1:]:
            kept[0].add_(row)
        out.copy_(kept[0].div_(len(kept)))
    return ctx.out
