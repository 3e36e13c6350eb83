from byzmesh.core import Count, PositiveShare
from byzmesh.learning.schedules import ScheduleContext


def step(k: int, ctx: ScheduleContext, *, every: Count = 1000, factor: PositiveShare = 0.1) -> float:
    """lr, multiplied by factor after every so many rounds."""
    return ctx.lr * factor ** (k // every)
