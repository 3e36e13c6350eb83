from __future__ import annotations

from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from byzmesh.data.partitions.context import Indices, PartitionContext


def iid(ctx: PartitionContext) -> list[Indices]:
    """A seeded shuffle, cut into equal shards."""
    import numpy as np

    return [np.sort(shard) for shard in np.array_split(ctx.order[: ctx.total], ctx.holders)]
