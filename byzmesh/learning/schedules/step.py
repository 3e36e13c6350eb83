from byzmesh.core import Count, PositiveShare
from byzmesh.learning.schedules import ScheduleContext


def step(k: int, ctx: ScheduleContext, *, every: Count = 1000, factor: PositiveShare = 0.1) -> float:
    """lr·factor^⌊k/every⌋: the step size is multiplied by `factor` at intervals of `every` rounds."""
    return ctx.lr * factor ** (k // every)
