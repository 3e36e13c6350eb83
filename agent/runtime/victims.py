"""An attacker's copy of its victims' rule."""

from __future__ import annotations

import copy
import re
from collections.abc import Mapping
from typing import Any

import torch
from torch import Tensor

from agent.runtime.config import AgentConfig
from agent.runtime.honest import prefixed, rule_context, unprefixed
from attacks.context import Victim
from byzmesh.core.arrays import as_array, as_tensor, namespace
from byzmesh.core.plugins.registry import RULES
from byzmesh.learning.learner import Learner
from byzmesh.rules.context import RuleContext, split


class VictimSimulator:
    """The attacker's own batch stands in for a victim's, and the victim's model for neighbours that it did not hear."""

    def __init__(self, config: AgentConfig, learner: Learner) -> None:
        self._bundle, self._learner, self._rule = config, learner, RULES.bind(config.rule)
        self._contexts: dict[int, tuple[Victim, RuleContext]] = {}
        self._states: dict[int, dict[str, Any]] = {}
        """By victim, for rules that keep a state."""
        self._inboxes: dict[int, Tensor] = {}

    def result(self, k: int, victim: Victim, seen: Mapping[int, Tensor], own: Tensor, message: Tensor) -> Tensor:
        """The victim's next model, if all of its Byzantine neighbours sent `message`."""
        model, state = self._run(k, victim, seen, own, message, _copied(self._states.get(victim.id, {})))
        if state:
            self._states.setdefault(victim.id, {})
        return as_tensor(as_array(model) * 1)  # a copy, since the rule will use its own vector again

    def follow(self, k: int, victim: Victim, seen: Mapping[int, Tensor], own: Tensor, sent: Tensor | None) -> None:
        """Keep the copy of a rule's state in step with what the victim really got."""
        if victim.id in self._states:
            self._run(k, victim, seen, own, own if sent is None else sent, self._states[victim.id])

    def state(self) -> dict[str, Any]:
        return {key: value for n, state in self._states.items() for key, value in prefixed(f"victim{n}", state).items()}

    def restore(self, state: dict[str, Any]) -> None:
        victims = {int(match[1]) for key in state if (match := re.match(r"victim(\d+)", key))}
        self._states = {n: unprefixed(f"victim{n}", state) for n in victims}

    def _run(
        self, k: int, victim: Victim, seen: Mapping[int, Tensor], own: Tensor, message: Tensor, state: dict[str, Any]
    ) -> tuple[Tensor, dict[str, Any]]:
        rows = [message if m in victim.byzantine else seen.get(m, own) for m in victim.weights]
        context, inbox = self._context(victim).begin(k, [True] * len(rows)), self._inbox(len(rows))
        context.state, space = state, as_array(inbox)
        namespace(space).concatenate(list(map(as_array, rows)), out=space.reshape(-1))
        return split(self._rule(own, inbox, context))[0], state

    def _inbox(self, degree: int) -> Tensor:
        """Those of all degrees share the memory of the largest."""
        if degree not in self._inboxes:
            if degree > (largest := max(self._inboxes, default=0)):
                self._inboxes = {degree: self._learner.model.new_empty(degree, len(self._learner.model))}
            else:
                self._inboxes[degree] = self._inboxes[largest][:degree]
        return self._inboxes[degree]

    def _context(self, victim: Victim) -> RuleContext:
        known, context = self._contexts.get(victim.id, (None, None))
        if context is None or known is not victim:
            weights = list(victim.weights.values())
            context = rule_context(self._bundle, victim.id, weights, victim.tolerance, self._learner)
            context.loss = lambda candidate: self._learner.loss(candidate, context.round)
            self._contexts[victim.id] = victim, context
        return context


def _copied(state: dict[str, Any]) -> dict[str, Any]:
    return {key: value.clone() if torch.is_tensor(value) else copy.deepcopy(value) for key, value in state.items()}
