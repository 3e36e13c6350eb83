import numpy as np

from byzmesh.core import Positive
from byzmesh.data.partitions.context import Indices, PartitionContext, apportion, shares


def dirichlet_mix(ctx: PartitionContext, *, beta: Positive = 1.0) -> list[Indices]:
    """Equal shards, each with its own Dir(beta) class mix. Some classes may be in no shard.

    If a class runs out, the holder fills its shard from the remaining classes, highest weight first.
    """
    left = ctx.supply.copy()
    counts = np.zeros((ctx.holders, ctx.classes), np.int64)
    for row, logs in zip(counts, ctx.log_gamma(beta), strict=True):
        row[:] = np.minimum(apportion(ctx.each, shares(logs)), left)
        for c in np.argsort(-logs):
            row[c] += min(ctx.each - row.sum(), left[c] - row[c])
        left -= row
    return ctx.deal(counts)
