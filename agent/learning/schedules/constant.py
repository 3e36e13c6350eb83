from agent.learning.schedules import Pace


def constant(k: int, pace: Pace) -> float:
    """lr in every round."""
    return pace.lr
