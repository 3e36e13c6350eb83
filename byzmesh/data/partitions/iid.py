import numpy as np

from byzmesh.data.partitions.context import Indices, PartitionContext


def iid(ctx: PartitionContext) -> list[Indices]:
    """A seeded shuffle, cut into equal shards."""
    return [np.sort(shard) for shard in np.array_split(ctx.order[: ctx.total], ctx.holders)]
