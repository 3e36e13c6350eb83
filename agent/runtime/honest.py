"""The honest round, written once for every transport."""

from __future__ import annotations

from typing import Any

import torch

from agent.runtime.config import AgentConfig
from agent.runtime.recorder import Recorder
from agent.transport.base import Transport
from byzmesh.core.arrays import as_array
from byzmesh.core.plugins.registry import RULES
from byzmesh.core.streams import stream
from byzmesh.learning.learner import Learner
from byzmesh.rules.context import RuleContext, split


class HonestAgent:
    def __init__(self, config: AgentConfig, learner: Learner, links: Transport, recorder: Recorder) -> None:
        self.learner, self.links, self.recorder = learner, links, recorder
        self.model = learner.model
        self._array = as_array(self.model)
        self.saved = {"model": self.model}
        """What a snapshot holds."""
        self.diagnostics = config.diagnostics
        self.rule = RULES.bind(config.rule)
        self._bundle = config
        self._take_seat({})

    def publish(self, k: int) -> None:
        if self.links.turn(k) is not self._phase:
            self._take_seat(self.context.state)
        self.links.remember()
        self.learner.step(k)
        self.links.send(k, self.model)

    def absorb(self, k: int) -> None:
        inbox, valid = self.links.receive(k, self.model)
        self.learner.flat.mend_variances(inbox)
        model, kept = split(self.rule(self.model, inbox, self.context.begin(k, valid)))
        if self.diagnostics:
            self.saved["before"] = self.model.clone()
        self._array[:] = as_array(model)
        if kept is not None:
            self.recorder.counters.keep(self.links.sources, self.context.weights, kept, valid)
        self.recorder.record(k, self.saved, self.state)

    def state(self) -> dict[str, Any]:
        return {**self.saved, **self.learner.state(), **prefixed("rule", self.context.state)}

    def restore(self, state: dict[str, Any]) -> None:
        self.learner.restore(state)
        self.context.state = unprefixed("rule", state)
        self.saved |= {"before": state["before"]} if "before" in state else {}
        self.recorder.snapshot(self.saved)

    def _take_seat(self, state: dict[str, Any]) -> None:
        self._phase = phase = self.links.phase
        weights = list(phase.weights.values())
        self.context = rule_context(self._bundle, self._bundle.id, weights, phase.tolerance, self.learner)
        self.context.state = state


def rule_context(config: AgentConfig, agent: int, weights: list[float], b: int, learner: Learner) -> RuleContext:
    return RuleContext(
        weights=weights,
        b=b,
        rounds=config.rounds,
        out=torch.empty_like(learner.model),
        parameters=learner.flat.parameters,
        loss=learner.loss,
        make_rng=lambda k: stream(config.seed, "rule", agent, k),
    )


def prefixed(owner: str, state: dict[Any, Any]) -> dict[str, Any]:
    """A key that is a number, such as a victim's id, comes back as one."""
    return {f"{owner}{'#' if isinstance(key, int) else '/'}{key}": value for key, value in state.items()}


def unprefixed(owner: str, state: dict[str, Any]) -> dict[Any, Any]:
    own = {key[len(owner) :]: value for key, value in state.items() if key.startswith((f"{owner}/", f"{owner}#"))}
    return {int(key[1:]) if key[0] == "#" else key[1:]: value for key, value in own.items()}
