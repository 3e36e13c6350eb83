"""The vector arithmetic that rules share.

A rule that judges by distance reads the models twice: once for a few inner products, and once to mix.
Both passes go a chunk at a time, so their working space stays in the cache and no model is allocated.
"""

from __future__ import annotations

import math
from collections.abc import Callable, Sequence
from operator import add
from typing import TYPE_CHECKING, Any, TypeAlias

from byzmesh.core.arrays import as_array, namespace
from byzmesh.rules.context import RuleContext

if TYPE_CHECKING:
    import numpy as np
    from numpy.typing import NDArray
    from torch import Tensor

Floats: TypeAlias = "NDArray[np.float64]"


def mix(own: Tensor, inbox: Tensor, weights: Sequence[float], ctx: RuleContext) -> Tensor:
    """Σ w_m·x_m, with the remaining weight on the own model. The result is `ctx.out`."""
    if not weights:
        return ctx.out.copy_(own)
    x, rows, (out, scratch), rest = as_array(own), as_array(inbox), ctx.arrays, 1 - sum(weights)
    xp = namespace(x)
    if x is not own and len(ctx.chunks) == 1:  # the same bits, where slicing and dispatch would cost half as much again
        xp.array(weights, x.dtype).dot(rows, out)
        out += x * rest
        return ctx.out
    vector = xp.asarray(weights, dtype=x.dtype, device=x.device)
    for part in ctx.chunks:
        mixed = xp.matmul(rows[:, part].T, vector, out=out[part])
        mixed += xp.multiply(x[part], rest, out=scratch[0, : len(mixed)])
    return ctx.out


def distances(inbox: Tensor, centre: Tensor, ctx: RuleContext) -> list[float]:
    """Each row's Euclidean distance from `centre`. Equal rows get equal distances."""
    return list(map(math.sqrt, _summed(_squares, inbox, centre, ctx)))


def gram(inbox: Tensor, centre: Tensor, ctx: RuleContext) -> list[list[float]]:
    """The inner products of the rows' offsets from `centre`.

    Offsets are small where models are close, so distances can be worked out from these without cancelling.
    """
    flat, d = _summed(_products, inbox, centre, ctx), len(ctx.weights)
    return [flat[m * d : (m + 1) * d] for m in range(d)]


def gram_with_own(own: Tensor, inbox: Tensor, ctx: RuleContext) -> Floats:
    """With a first row and column for the own model, which is the centre."""
    import numpy as np

    return np.array([[0.0] * (len(ctx.weights) + 1), *([0.0, *row] for row in gram(inbox, own, ctx))])


def squared_distances(own: Tensor, inbox: Tensor, ctx: RuleContext) -> Floats:
    """Between all models: the own comes first."""
    products = gram_with_own(own, inbox, ctx)
    squares = products.diagonal()
    apart: Floats = (squares[:, None] + squares - 2 * products).clip(min=0)
    return apart


def farthest_first(far: Sequence[float]) -> list[int]:
    """The rows by distance. Of two that are equally far, the lower id comes first."""
    return sorted(range(len(far)), key=far.__getitem__, reverse=True)


def clipping(weights: Sequence[float], far: Sequence[float], tau: float) -> list[float]:
    """Clipping an offset of length r to tau is the same as scaling its weight by tau/r."""
    return [w * tau / r if r > tau else w for w, r in zip(weights, far, strict=True)]


def tame_statistics(own: Tensor, inbox: Tensor, ctx: RuleContext) -> None:
    """Pull the b most extreme of each received BatchNorm statistic in to the next value.

    Distances ignore the statistics, so a rule that judges by distance would let forged ones through.
    """
    if ctx.b and ctx.parameters < ctx.size:
        import torch

        received = inbox[:, ctx.parameters :]
        ordered = torch.cat([own[None, ctx.parameters :], received]).sort(dim=0).values
        trim = min(ctx.b, len(inbox) // 2)
        received.clamp_(ordered[trim], ordered[-1 - trim])


def _summed(measure: Callable[[Any], Any], inbox: Tensor, centre: Tensor, ctx: RuleContext) -> list[float]:
    """As Python's floats: for a handful of numbers they are quicker than arrays, and they do not overflow."""
    rows, point, scratch = as_array(inbox), as_array(centre), ctx.arrays[1]
    xp, total = namespace(point), list[float]()
    for part in ctx.judged_chunks:
        found = measure(xp.subtract(rows[:, part], point[part], out=scratch[: len(rows), : part.stop - part.start]))
        if not math.isfinite(sum(found)):  # in float32, huge inputs overflow and then tie
            found = measure(xp.asarray(rows[:, part], dtype=xp.float64) - point[part])
        total = list(map(add, total, found)) if total else found
    return total


def _squares(offsets: Any) -> Any:
    xp = namespace(offsets)
    return (offsets.square().sum(dim=1) if xp.__name__ == "torch" else xp.vecdot(offsets, offsets)).tolist()


def _products(offsets: Any) -> Any:
    if (xp := namespace(offsets)).__name__ == "torch":
        return (offsets @ offsets.T).ravel().tolist()
    # One dot product per pair: for so few rows that beats a matrix product, and equal rows give equal bits.
    return xp.vecdot(offsets[:, None], offsets).ravel().tolist()
