from typing import Annotated

from annotated_types import Gt

from byzmesh.learning.schedules import ScheduleContext


def theory(
    k: int, ctx: ScheduleContext, *, k0: Annotated[float, Gt(0)] = 100.0, c: Annotated[float, Gt(0)] = 1.0
) -> float:
    """c/(l2·(k + k0)), whatever lr is. Theorems 3 and 7 take c = 1, and Theorem 6 takes c = 2."""
    return c / (ctx.l2 * (k + k0))
