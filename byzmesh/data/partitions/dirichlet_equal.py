import numpy as np

from byzmesh.core import Positive
from byzmesh.data.partitions.context import Floats, Indices, PartitionContext, apportion


def dirichlet_equal(ctx: PartitionContext, *, beta: Positive = 1.0) -> list[Indices]:
    """Equal shards that together have the data's class mix. Sinkhorn's algorithm balances their Dir(beta) weights."""
    columns = apportion(ctx.each * ctx.holders, ctx.supply / ctx.supply.sum())
    held = columns > 0
    counts = np.zeros((ctx.holders, ctx.classes), np.int64)
    exact = _sinkhorn(ctx.log_gamma(beta)[:, held], ctx.each, columns[held])
    counts[:, held] = _round(exact, ctx.each, columns[held])
    return ctx.deal(counts)


def _sinkhorn(logs: Floats, each: int, columns: Indices) -> Floats:
    """Scale rows and columns in turn. Sharp weights are approached in stages, or it would crawl."""
    stages = int(np.ceil(np.log2(max(1.0, float(np.ptp(logs))))))
    logs = logs / 2 ** (stages + 1)
    for _ in range(stages + 1):
        logs *= 2
        for _ in range(200):
            logs += np.log(columns) - np.logaddexp.reduce(logs, axis=0)
            excess = np.logaddexp.reduce(logs, axis=1, keepdims=True) - np.log(each)
            logs -= excess
            if np.abs(excess).max() < 1e-5:
                break
    exact: Floats = np.exp(logs)
    return exact


def _round(exact: Floats, each: int, columns: Indices) -> Indices:
    """Round down, then fill the rows and columns that are short, the largest remainders first."""
    exact = exact * np.minimum(1, columns / np.maximum(exact.sum(axis=0), 1e-300))
    counts: Indices = np.floor(exact).astype(np.int64)
    row_room, column_room = each - counts.sum(axis=1), columns - counts.sum(axis=0)
    entries = np.column_stack(np.unravel_index(np.argsort(counts - exact, axis=None, kind="stable"), exact.shape))
    for most in (1, each):
        for n, c in entries:
            more = min(most, row_room[n], column_room[c])
            counts[n, c] += more
            row_room[n] -= more
            column_room[c] -= more
    return counts
