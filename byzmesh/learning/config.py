"""How an agent trains."""

from dataclasses import dataclass

from byzmesh.core.plugins import Choice
from byzmesh.data.dataset import Task


@dataclass(frozen=True)
class Training:
    """The same for every agent of a run."""

    task: Task
    model: Choice
    schedule: Choice
    lr: float
    l2: float
    batch_size: int | None
    """None takes the whole shard."""
    momentum: float = 0.0
    local_steps: int = 1
    augment: bool = False
    device: str = "cpu"
    deterministic: bool = False
    given_start: bool = False
    """The starting model lies beside the shard."""
