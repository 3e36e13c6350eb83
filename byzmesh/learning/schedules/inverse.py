from byzmesh.core import NonNegative
from byzmesh.learning.schedules import ScheduleContext


def inverse(k: int, ctx: ScheduleContext, *, decay: NonNegative = 0.01) -> float:
    """lr/(1 + decay·k)."""
    return ctx.lr / (1 + decay * k)
