import numpy as np

from byzmesh.core import Positive
from byzmesh.data.partitions.context import Indices, PartitionContext, apportion, shares


def dirichlet_mix(ctx: PartitionContext, *, beta: Positive = 1.0) -> list[Indices]:
    """Equal shards, each by its own Dir(beta) class mix. Whole classes may go unheld.

    A holder whose class has run out moves on to the class that it weighs next highest.
    """
    left = ctx.supply.copy()
    counts = np.zeros((ctx.holders, ctx.classes), np.int64)
    for row, logs in zip(counts, ctx.log_gamma(beta), strict=True):
        row[:] = np.minimum(apportion(ctx.each, shares(logs)), left)
        for c in np.argsort(-logs):
            row[c] += min(ctx.each - row.sum(), left[c] - row[c])
        left -= row
    return ctx.deal(counts)
