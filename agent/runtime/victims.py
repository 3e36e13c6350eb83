"""An attacker's copy of its victims' rule."""

import copy
from collections.abc import Mapping
from functools import cache
from typing import Any, NamedTuple

from agent.runtime.aggregator import Aggregator
from agent.runtime.config import AgentConfig
from attacks.context import Victim
from byzmesh.core import Array, Logbook, as_array, namespace, stacked
from byzmesh.learning.learner import Learner


class View(NamedTuple):
    """What an attacker heard of one field in one round, and the victim's own value among that."""

    round: int
    victim: Victim
    field: str
    seen: Mapping[int, Array]
    own: Array


class VictimSimulator:
    """The attacker's own batch stands in for a victim's, and the victim's value for neighbours that it did not hear."""

    def __init__(self, config: AgentConfig, learner: Learner) -> None:
        self._aggregator_of = cache(lambda victim: Aggregator(learner, config, victim, Logbook()))
        self.states: dict[int, dict[str, Any]] = {}
        """By victim and field, for rules that keep a state."""

    def result(self, view: View, forged: Array) -> Array:
        """What the victim's rule would give, if all of its Byzantine neighbours sent `forged`."""
        states = {view.field: copy.deepcopy(self.states.get(view.victim.id, {}).get(view.field, {}))}
        result = self._combine(view, forged, states)
        if states[view.field]:
            self.states.setdefault(view.victim.id, {}).setdefault(view.field, {})
        return result

    def follow(self, view: View, sent: Array) -> None:
        """Keep the copy of a rule's state in step with what the victim really got."""
        if view.field in self.states.get(view.victim.id, ()):
            self._combine(view, sent, self.states[view.victim.id])

    def _combine(self, view: View, forged: Array, states: dict[str, Any]) -> Array:
        k, victim, field, seen, own = view
        if (rule := self._aggregator_of(victim.id)).weights is not victim.weights:
            rule.place(victim.weights, victim.tolerance)
        rule.states, forged = states, namespace(own).asarray(as_array(forged), dtype=own.dtype)
        rows = [forged if m in victim.byzantine else seen.get(m, own) for m in victim.weights]
        return rule(k, field, own, stacked(rows), [True] * len(rows))[0]
