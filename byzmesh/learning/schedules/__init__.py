"""Step sizes. Each file holds one function of the same name: `schedule(k, ctx) -> α_k`."""

from dataclasses import dataclass


@dataclass(frozen=True)
class ScheduleContext:
    """The settings that a step size may depend on: `--lr`, `--l2` and `--rounds`."""

    lr: float
    l2: float
    rounds: int
