import numpy as np

from byzmesh.core import Positive
from byzmesh.data.partitions.context import Indices, PartitionContext, apportion, shares, top_up


def dirichlet(ctx: PartitionContext, *, beta: Positive = 1.0) -> list[Indices]:
    """The usual split: each class is divided among the holders in Dir(beta) proportions. Shard sizes vary."""
    logs = ctx.log_gamma(beta)
    counts = np.stack([apportion(ctx.taken[c], shares(logs[:, c])) for c in range(ctx.classes)], axis=1)
    return ctx.deal(top_up(counts, min(10, ctx.each)))
