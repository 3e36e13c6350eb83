from typing import Annotated

from annotated_types import Ge, Gt, Le

from byzmesh.learning.schedules import ScheduleContext


def step(
    k: int, ctx: ScheduleContext, *, every: Annotated[int, Ge(1)] = 1000, factor: Annotated[float, Gt(0), Le(1)] = 0.1
) -> float:
    """lr, multiplied by factor after every so many rounds."""
    return ctx.lr * factor ** (k // every)
