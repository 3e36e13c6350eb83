from typing import Annotated

from annotated_types import Ge

from agent.learning.schedules import Pace


def inverse(k: int, pace: Pace, *, decay: Annotated[float, Ge(0)] = 0.01) -> float:
    """lr/(1 + decay·k)."""
    return pace.lr / (1 + decay * k)
