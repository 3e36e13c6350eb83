"""An attacker's copy of its victims' rule."""

from __future__ import annotations

import copy
from collections.abc import Mapping
from typing import Any

import torch
from torch import Tensor

from agent.bundle import Bundle
from agent.catalogue import RULES
from agent.honest import prefixed, rule_context, unprefixed
from agent.learning.learner import Learner
from agent.rules.context import RuleContext, split
from attacks.arrays import as_tensor, lightest, namespace
from attacks.context import Victim


class Foresight:
    """The attacker's own batch stands in for a victim's, and the victim's model for neighbours that it did not hear."""

    def __init__(self, bundle: Bundle, learner: Learner) -> None:
        self._bundle, self._learner, self._rule = bundle, learner, RULES.bind(bundle.rule)
        self._contexts: dict[int, tuple[Victim, RuleContext]] = {}
        self._states: dict[int, dict[str, Any]] = {}
        """By victim, for rules that keep a state."""
        self._models = learner.model.new_empty(0)

    def result(self, k: int, victim: Victim, seen: Mapping[int, Tensor], own: Tensor, message: Tensor) -> Tensor:
        """The victim's next model, if all of its Byzantine neighbours sent `message`."""
        model, state = self._run(k, victim, seen, own, message, copy.deepcopy(self._states.get(victim.id) or {}))
        if state:
            self._states.setdefault(victim.id, {})
        return model.clone()

    def follow(self, k: int, victim: Victim, seen: Mapping[int, Tensor], own: Tensor, sent: Tensor | None) -> None:
        """Keep the copy of a rule's state in step with what the victim really got."""
        if victim.id in self._states:
            self._run(k, victim, seen, own, own if sent is None else sent, self._states[victim.id])

    def state(self) -> dict[str, Any]:
        return {key: value for n, state in self._states.items() for key, value in prefixed(f"victim{n}", state).items()}

    def restore(self, state: dict[str, Any]) -> None:
        victims = {int(key.partition("/")[0].removeprefix("victim")) for key in state if key.startswith("victim")}
        self._states = {n: unprefixed(f"victim{n}", state) for n in victims}

    def _run(
        self, k: int, victim: Victim, seen: Mapping[int, Tensor], own: Tensor, message: Tensor, state: dict[str, Any]
    ) -> tuple[Tensor, dict[str, Any]]:
        rows = [message if m in victim.byzantine else seen.get(m, own) for m in victim.weights]
        if self._models.numel() < (needed := len(rows) * len(own)):
            self._models = torch.empty(needed, device=own.device)
        space = lightest(self._models)[:needed]
        namespace(space).concatenate([lightest(row) for row in rows], out=space)
        context = self._context(victim).begin(k, [True] * len(rows))
        context.state = state
        return split(self._rule(own, as_tensor(space.reshape(len(rows), -1)), context))[0], state

    def _context(self, victim: Victim) -> RuleContext:
        known, context = self._contexts.get(victim.id, (None, None))
        if context is None or known is not victim:
            weights = list(victim.weights.values())
            context = rule_context(self._bundle, victim.id, weights, victim.tolerance, self._learner)
            context.loss = lambda candidate: self._learner.loss(candidate, context.round)
            self._contexts[victim.id] = victim, context
        return context
