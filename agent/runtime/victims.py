"""An attacker's copy of its victims' rule."""

import copy
from collections.abc import Mapping
from typing import Any

from agent.runtime.config import AgentConfig
from attacks.context import Victim
from byzmesh.algorithms.inbox import Aggregator
from byzmesh.core import Array, Logbook, as_array, namespace, stacked
from byzmesh.learning.learner import Learner
from byzmesh.rules.registry import RULES


class VictimSimulator:
    """The attacker's own batch stands in for a victim's, and the victim's value for neighbours that it did not hear."""

    def __init__(self, config: AgentConfig, learner: Learner) -> None:
        self._config, self._learner, self._rule = config, learner, RULES.bind(config.rule)
        self._aggregators: dict[int, Aggregator] = {}
        self.states: dict[int, dict[str, Any]] = {}
        """By victim and field, for rules that keep a state."""

    def result(self, k: int, victim: Victim, field: str, seen: Mapping[int, Array], own: Array, forged: Array) -> Array:
        """What the victim's rule would give, if all of its Byzantine neighbours sent `forged`."""
        states = {field: copy.deepcopy(self.states.get(victim.id, {}).get(field, {}))}
        result = self._combine(k, victim, field, seen, own, forged, states)
        if states[field]:
            self.states.setdefault(victim.id, {}).setdefault(field, {})
        return result

    def follow(self, k: int, victim: Victim, field: str, seen: Mapping[int, Array], own: Array, sent: Array) -> None:
        """Keep the copy of a rule's state in step with what the victim really got."""
        if field in self.states.get(victim.id, ()):
            self._combine(k, victim, field, seen, own, sent, self.states[victim.id])

    def _combine(
        self,
        k: int,
        victim: Victim,
        field: str,
        seen: Mapping[int, Array],
        own: Array,
        forged: Array,
        states: dict[str, Any],
    ) -> Array:
        if (rule := self._aggregators.get(victim.id)) is None:
            config = self._config
            rule = Aggregator(self._rule, self._learner, victim.id, config.seed, config.rounds, Logbook())
            self._aggregators[victim.id] = rule
        if rule.weights is not victim.weights:
            rule.place(victim.weights, victim.tolerance)
        rule.states = states
        forged = namespace(own).asarray(as_array(forged), dtype=own.dtype)
        rows = [forged if m in victim.byzantine else seen.get(m, own) for m in victim.weights]
        return rule(k, field, own, stacked(rows), [True] * len(rows))[0]
