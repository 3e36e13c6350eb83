"""An agent's rule at work, as a block of one."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from agent.runtime.config import AgentConfig
from byzmesh.core import Array, Logbook
from byzmesh.learning.learner import Learner
from byzmesh.rules import aggregator

Kept = Sequence[float] | None


class Aggregator:
    """One agent's rule."""

    def __init__(self, learner: Learner, config: AgentConfig, id: int, log: Logbook) -> None:
        sizes = len(learner.model), learner.parameters
        self._rule = aggregator.Aggregator(config.rule, config.seed, config.rounds, *sizes, config.profile.stream_of)
        self._member = aggregator.Member(id, log, learner.loss)
        self.states: dict[str, dict[Any, Any]] = {}
        self.place({}, 0)

    def place(self, weights: Mapping[int, float], b: int, ages: Sequence[int] = ()) -> None:
        """From now on, the rows come from these neighbours. The caller keeps their `ages` up to date."""
        self.weights, self._ages = weights, ages
        senders = np.array([list(weights)], int)
        self._block = aggregator.Block([self._member], senders, np.array([list(weights.values())]), b)

    def __call__(
        self, k: int, field: str, own: Array, rows: Array, valid: Sequence[bool], weights: Kept = None
    ) -> tuple[Array, Kept]:
        """The rule's result, and the weight that each neighbour kept if the rule tells. It may overwrite `rows`."""
        self._member.states = self.states
        ages = np.array([self._ages]) if self._ages else None
        result, kept = self._rule(self._block, k, field, own[None], rows[None], np.array([valid], bool), ages, weights)
        return result.reshape(own.shape), None if kept is None else kept[0].tolist()
