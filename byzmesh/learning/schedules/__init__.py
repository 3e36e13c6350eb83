"""Step sizes. Each file holds one function of the same name: `schedule(k, pace) -> α_k`."""

from dataclasses import dataclass


@dataclass(frozen=True)
class ScheduleContext:
    lr: float
    l2: float
    rounds: int
