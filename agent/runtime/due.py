"""After which rounds a snapshot or a checkpoint is due."""

from collections.abc import Sequence
from typing import Protocol

from agent.config import AgentConfig


class Calendar(Protocol):
    """A run goes by its settings, and a replay by what the run did. A round here is a count of completed ones."""

    def points(self, k: int) -> Sequence[int]:
        """Those whose snapshot shows the models after k rounds."""

    def has_checkpoint(self, k: int) -> bool:
        """Whether the state after k rounds is saved."""

    def following(self, k: int) -> int:
        """The next round after k at which anything is due."""

    def points_in_jump(self, k: int) -> Sequence[int]:
        """Those that are due although an agent in lock-step has jumped to round k, and so has an old model."""


class Periodic:
    """Every so many rounds, and after the last."""

    def __init__(self, config: AgentConfig) -> None:
        self._config = config

    def points(self, k: int) -> Sequence[int]:
        return [k] if self._is_due(k, self._config.eval_every) else []

    def has_checkpoint(self, k: int) -> bool:
        return self._is_due(k, self._config.checkpoint_every)

    def following(self, k: int) -> int:
        periods = filter(None, (self._config.eval_every, self._config.checkpoint_every))
        return min([self._config.rounds, *(k + every - k % every for every in periods)])

    def points_in_jump(self, k: int) -> Sequence[int]:
        return []

    def _is_due(self, k: int, every: int) -> bool:
        return every > 0 and (k % every == 0 or k == self._config.rounds)
