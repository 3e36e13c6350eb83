"""The Byzantine round: hear the honest, then forge one message per victim."""

from __future__ import annotations

import copy
from dataclasses import replace
from functools import partial
from typing import Any

import torch
from torch import Tensor

from agent.bundle import Bundle
from agent.catalogue import ATTACKS, RULES
from agent.honest import prefixed, rule_context, unprefixed
from agent.learning.learner import Learner
from agent.recorder import Recorder
from agent.rules.context import RuleContext, split
from agent.streams import stream
from agent.transport.links import Links
from attacks.context import AttackContext, Victim


class ByzantineAgent:
    def __init__(self, bundle: Bundle, learner: Learner, links: Links, recorder: Recorder) -> None:
        assert bundle.brief is not None
        self.bundle, self.learner, self.links, self.recorder = bundle, learner, links, recorder
        self.victims = bundle.brief.victims
        self.attack = ATTACKS.bind(bundle.brief.attack)
        self.rule = RULES.bind(bundle.rule)
        self.model = learner.model
        self._start = learner.model.clone()
        self._state: dict[str, Any] = {}
        self._trained = -1
        self._contexts: dict[int, RuleContext] = {}

    def publish(self, k: int) -> None:
        inbox, valid = self.links.receive(k, self._start)
        self._seen = {m: row for m, row, sound in zip(self.links.sources, inbox, valid, strict=True) if sound}
        for victim in self.victims:
            message = None if victim.id in self.links.missed else self.attack(self._context(k, victim))
            if message is None:
                self.links.skip(k, victim.id)
            else:
                self.links.send(k, message, to=victim.id)

    def absorb(self, k: int) -> None:
        if self._trained == k:
            pull = torch.zeros_like(self.model)
            for peer, weight in zip(self.bundle.neighbours, self.bundle.weights, strict=True):
                pull.add_(self._seen.get(peer.id, self.model) - self.model, alpha=weight)
            self.model.add_(pull)
        self.recorder.record(k, {}, self.state)

    def state(self) -> dict[str, Any]:
        return {**(self.learner.state() if self._trained >= 0 else {}), **prefixed("attack", self._state)}

    def restore(self, state: dict[str, Any]) -> None:
        self.learner.restore(state)
        self._state = unprefixed("attack", state)

    def _context(self, k: int, victim: Victim) -> AttackContext:
        return AttackContext(
            round=k,
            rounds=self.bundle.rounds,
            victim=victim,
            model=self._seen.get(victim.id, self._start),
            seen=self._seen,
            state=self._state,
            rule=partial(self._foresee, k, victim),
            train=partial(self._train, k),
            make_rng=partial(stream, self.bundle.seed, "attack", self.bundle.id, victim.id, k),
            make_wire=partial(self.links.wire, victim.id),
        )

    def _train(self, k: int) -> Tensor:
        if self._trained != k:
            self._trained = k
            self.learner.step(k)
        return self.model

    def _foresee(self, k: int, victim: Victim, message: Tensor) -> Tensor:
        """Run the victim's rule on a copy of its context. The own batch stands in for the victim's."""
        if victim.id not in self._contexts:
            weights = list(victim.weights.values())
            self._contexts[victim.id] = rule_context(
                self.bundle, victim.id, weights, victim.tolerance, self.learner, self.learner.loss
            )
        own = self._seen.get(victim.id, self._start)
        rows = [message if m in victim.byzantine else self._seen.get(m, own) for m in victim.weights]
        context = self._contexts[victim.id]
        context = replace(context, state=copy.deepcopy(context.state), out=torch.empty_like(own))
        return split(self.rule(own, torch.stack(rows), context.begin(k, [True] * len(rows))))[0]
