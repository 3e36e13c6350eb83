from typing import Annotated

from annotated_types import Ge

from byzmesh.learning.schedules import ScheduleContext


def inverse(k: int, ctx: ScheduleContext, *, decay: Annotated[float, Ge(0)] = 0.01) -> float:
    """lr/(1 + decay·k)."""
    return ctx.lr / (1 + decay * k)
