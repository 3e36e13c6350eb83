import math

from agent.learning.schedules import Pace


def inverse_sqrt(k: int, pace: Pace) -> float:
    """lr/√(k + 1)."""
    return pace.lr / math.sqrt(k + 1)
