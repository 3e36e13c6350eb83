import math
from typing import Annotated

from annotated_types import Ge

from agent.learning.schedules import Pace


def cosine(k: int, pace: Pace, *, warmup: Annotated[int, Ge(0)] = 0) -> float:
    """A linear rise to lr over the warmup rounds, then half a cosine down to 0 at the run's end."""
    if k < warmup:
        return pace.lr * (k + 1) / warmup
    return pace.lr * (1 + math.cos(math.pi * (k - warmup) / (pace.rounds - warmup))) / 2
