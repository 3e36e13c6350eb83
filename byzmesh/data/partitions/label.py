import numpy as np

from byzmesh.data.partitions.context import Indices, PartitionContext, apportion, top_up


def label(ctx: PartitionContext) -> list[Indices]:
    """Whole classes are assigned round-robin. With more holders than classes, a class's holders split it equally."""
    counts = np.zeros((ctx.holders, ctx.classes), np.int64)
    for c in range(ctx.classes):
        owners = np.arange(c % ctx.holders, ctx.holders, ctx.classes)
        counts[owners, c] = apportion(ctx.taken[c], np.full(len(owners), 1 / len(owners)))
    return ctx.deal(top_up(counts, 1))
