"""Per-coordinate order statistics, by passes of minimum and maximum: many times faster than a sort."""

from functools import cache

from byzmesh.core import Array, chunks, namespace, scratch
from byzmesh.rules.context import RuleContext

Comparison = tuple[int, int, bool, bool]
"""Two rows, and whether their minimum and their maximum are still needed afterwards."""


def trimmed_mean(own: Array, inbox: Array, count: int, ctx: RuleContext, *, trim_own: bool) -> Array:
    """The mean of all models, without each coordinate's `count` smallest and largest. Overwrites `inbox`."""
    xp, size = namespace(own), len(inbox) + trim_own
    result, space = xp.empty_like(own), scratch(own, 2)
    comparisons = _network(size, count)
    for part in chunks(own, ctx.size):
        rows, out = list(inbox[:, part]), result[part]
        spare = space[0, : len(out)]
        if trim_own:
            rows.append(space[1, : len(out)])
            rows[-1][:] = own[part]
        for i, j, low, high in comparisons:
            a, b = rows[i], rows[j]
            if low:
                xp.minimum(a, b, out=spare)
                rows[i], spare = spare, a
            if high:
                xp.maximum(a, b, out=b)
        first, *others = rows[count : size - count] + ([] if trim_own else [own[part]])
        for row in others:
            first = xp.add(first, row, out=out)
        xp.divide(first, len(others) + 1, out=out)
    return result


@cache
def _network(size: int, count: int) -> list[Comparison]:
    """Comparisons that move the `count` smallest values to the first rows, and the largest to the last."""
    pairs = []
    for first, last in zip(range(count), range(size - 1, -1, -1), strict=False):
        half = (last - first + 1) // 2
        # After these, the minimum is in the lower half and the maximum in the upper.
        pairs += [(first + i, last - i) for i in range(half)]
        pairs += [(first, row) for row in range(first + 1, last + 1 - half)]
        pairs += [(row, last) for row in range(first + half, last)]
    needed, comparisons = set(range(count, size - count)), []
    for i, j in reversed(pairs):
        if needed & {i, j}:
            comparisons.append((i, j, i in needed, j in needed))
            needed |= {i, j}
    return comparisons[::-1]
