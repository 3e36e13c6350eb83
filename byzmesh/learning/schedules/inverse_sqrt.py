import math

from byzmesh.learning.schedules import ScheduleContext


def inverse_sqrt(k: int, ctx: ScheduleContext) -> float:
    """lr/√(k + 1)."""
    return ctx.lr / math.sqrt(k + 1)
