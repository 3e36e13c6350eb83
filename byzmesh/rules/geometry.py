"""The vector arithmetic that rules share.

A rule that judges by distance reads the models twice: once for a few inner products, and once to mix.
Both passes go a chunk at a time, so their working space stays in the cache and only the result is allocated.
"""

import math
from collections.abc import Callable, Sequence
from operator import add
from typing import Any, TypeAlias

from byzmesh.core import CPU_CHUNK, as_array, as_tensor, chunks, copied, is_torch, namespace, scratch, weighted_sum
from byzmesh.rules.context import Array, RuleContext

Floats: TypeAlias = Any
"""A small NumPy matrix, in double precision."""


def mix(own: Array, inbox: Array, weights: Sequence[float], ctx: RuleContext) -> Array:
    """Σ w_m·x_m, with the remaining weight on the own model."""
    if not weights:
        return copied(own)
    x, mixed, rest = as_array(own), weighted_sum(as_array(inbox), weights), 1 - sum(weights)
    if ctx.size <= CPU_CHUNK:  # slicing would cost more than the sum
        mixed += x * rest
    else:
        for part in chunks(x, ctx.size):
            mixed[part] += x[part] * rest
    return mixed if x is own else as_tensor(mixed)  # a plug-in may call a rule on tensors


def distances(inbox: Array, centre: Array, ctx: RuleContext) -> list[float]:
    """Each row's Euclidean distance from `centre`. Equal rows get equal distances."""
    return list(map(math.sqrt, _summed(_squares, inbox, centre, ctx)))


def gram(inbox: Array, centre: Array, ctx: RuleContext) -> list[list[float]]:
    """The inner products of the rows' offsets from `centre`.

    Offsets are small where models are close, so distances can be worked out from these without cancelling.
    """
    flat, d = _summed(_products, inbox, centre, ctx), len(ctx.weights)
    return [flat[m * d : (m + 1) * d] for m in range(d)]


def gram_with_own(own: Array, inbox: Array, ctx: RuleContext) -> Floats:
    """With a first row and column for the own model, which is the centre."""
    import numpy as np

    return np.array([[0.0] * (len(ctx.weights) + 1), *([0.0, *row] for row in gram(inbox, own, ctx))])


def squared_distances(own: Array, inbox: Array, ctx: RuleContext) -> Floats:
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


def tame_statistics(own: Array, inbox: Array, ctx: RuleContext) -> None:
    """Pull the b most extreme of each received BatchNorm statistic in to the next value.

    Distances ignore the statistics, so a rule that judges by distance would let forged ones through.
    """
    if ctx.b and ctx.parameters < ctx.size:
        import torch

        received = as_tensor(inbox)[:, ctx.parameters :]
        ordered = torch.cat([as_tensor(own)[None, ctx.parameters :], received]).sort(dim=0).values
        trim = min(ctx.b, len(inbox) // 2)
        received.clamp_(ordered[trim], ordered[-1 - trim])


def _summed(measure: Callable[[Array], Any], inbox: Array, centre: Array, ctx: RuleContext) -> list[float]:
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
