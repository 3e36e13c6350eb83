"""The vector arithmetic that rules share."""

from __future__ import annotations

import math
from collections.abc import Sequence
from typing import TYPE_CHECKING

from agent.rules.context import RuleContext

if TYPE_CHECKING:
    from torch import Tensor


def mix(own: Tensor, inbox: Tensor, weights: Sequence[float], ctx: RuleContext) -> Tensor:
    """Σ w_m·x_m, with the remaining weight on the own model. The result is `ctx.out`."""
    import torch

    if not weights:
        return ctx.out.copy_(own)
    vector = ctx.weight_vector if weights is ctx.weights else own.new_tensor(weights)
    return torch.addmv(own, inbox.T, vector, beta=1 - sum(weights), out=ctx.out)


def distances(inbox: Tensor, centre: Tensor, ctx: RuleContext) -> list[float]:
    """Each row's Euclidean distance from `centre`. Equal rows get equal distances."""
    import torch

    lengths = [0.0] * len(inbox)
    width = ctx.scratch.shape[1]
    for start in range(0, ctx.judged, width):
        stop = min(start + width, ctx.judged)
        rows, point = inbox[:, start:stop], centre[start:stop]
        offsets = torch.sub(rows, point, out=ctx.scratch[: len(inbox), : stop - start])
        parts = torch.linalg.vector_norm(offsets, dim=1).tolist()
        if not math.isfinite(sum(parts)):  # in float32, huge inputs overflow and then tie
            parts = torch.linalg.vector_norm(rows.double() - point.double(), dim=1).tolist()
        lengths = list(map(math.hypot, lengths, parts))
    return lengths


def drop_extremes(rows: list[Tensor], count: int, spare: Tensor) -> list[Tensor]:
    """Per coordinate, drop the `count` smallest and largest values. Overwrites `rows` and `spare`.

    Passes of minimum and maximum are about ten times faster than a sort along the agent axis.
    """
    import torch

    rows = list(rows)
    for pull, push in [(torch.minimum, torch.maximum), (torch.maximum, torch.minimum)] * count:
        extreme = rows.pop()
        for row in rows:
            pull(extreme, row, out=spare)
            push(extreme, row, out=row)
            extreme, spare = spare, extreme
    return rows


def tame_statistics(own: Tensor, inbox: Tensor, ctx: RuleContext) -> None:
    """Pull the b most extreme of each received BatchNorm statistic in to the next value.

    Distances ignore the statistics, so a rule that judges by distance would let forged ones through.
    """
    if ctx.b and ctx.judged < len(own):
        import torch

        received = inbox[:, ctx.judged :]
        ordered = torch.cat([own[None, ctx.judged :], received]).sort(dim=0).values
        trim = min(ctx.b, len(inbox) // 2)
        received.clamp_(ordered[trim], ordered[-1 - trim])
