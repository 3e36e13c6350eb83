from byzmesh.learning.schedules import ScheduleContext


def constant(k: int, ctx: ScheduleContext) -> float:
    """lr in every round."""
    return ctx.lr
