"""The vector arithmetic that rules share.

A rule that judges by distance reads the models twice: once for a few inner products, and once to mix.
Both passes go a chunk at a time, so their working space stays in the cache and only the result is allocated.
"""

from __future__ import annotations

import math
from collections.abc import Callable, Sequence
from operator import add
from typing import TYPE_CHECKING, Any, TypeAlias

from byzmesh.core.arrays import Array, Tensor, as_array, as_tensor, chunks, is_torch, namespace, new_like, scratch
from byzmesh.rules.context import RuleContext

if TYPE_CHECKING:
    import numpy as np
    from numpy.typing import NDArray

Floats: TypeAlias = "NDArray[np.float64]"


def mix(own: Tensor, inbox: Tensor, weights: Sequence[float], ctx: RuleContext) -> Tensor:
    """Σ w_m·x_m, with the remaining weight on the own model."""
    if not weights:
        return own.clone()
    x, rows, rest = as_array(own), as_array(inbox), 1 - sum(weights)
    vector, parts = namespace(x).asarray(weights, dtype=x.dtype, device=x.device), chunks(x, ctx.size)
    if len(parts) == 1:  # the same bits, where slicing would cost half as much again
        return as_tensor(vector @ rows + x * rest)
    out = new_like(x)
    for part in parts:
        out[part] = vector @ rows[:, part] + x[part] * rest
    return as_tensor(out)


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


def _summed(measure: Callable[[Array], Any], inbox: Tensor, centre: Tensor, ctx: RuleContext) -> list[float]:
    """As Python's floats: for a handful of numbers they are quicker than arrays, and they do not overflow."""
    rows, point = as_array(inbox), as_array(centre)
    xp, space, total = namespace(point), scratch(point, len(rows)), list[float]()
    for part in chunks(point, ctx.parameters):
        found = measure(xp.subtract(rows[:, part], point[part], out=space[:, : part.stop - part.start]))
        if not math.isfinite(sum(found)):  # in float32, huge inputs overflow and then tie
            found = measure(xp.asarray(rows[:, part], dtype=xp.float64) - point[part])
        total = list(map(add, total, found)) if total else found
    return total


def _squares(offsets: Array) -> Any:
    return (offsets.square().sum(dim=1) if is_torch(offsets) else namespace(offsets).vecdot(offsets, offsets)).tolist()


def _products(offsets: Array) -> Any:
    # On a CPU, one dot product per pair: for so few rows that beats a matrix product, and equal rows give equal bits.
    products = offsets @ offsets.T if is_torch(offsets) else namespace(offsets).vecdot(offsets[:, None], offsets)
    return products.ravel().tolist()
