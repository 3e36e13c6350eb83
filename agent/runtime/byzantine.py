"""The Byzantine round: hear the honest, then forge one message per victim."""

from __future__ import annotations

from collections.abc import Callable
from functools import partial
from typing import Any

import torch
from torch import Tensor

from agent.runtime.config import AgentConfig
from agent.runtime.honest import prefixed, unprefixed
from agent.runtime.recorder import Recorder
from agent.runtime.victims import VictimSimulator
from agent.transport.base import Transport
from attacks.context import AttackContext, Traits, Victim
from byzmesh.core.plugins.registry import ATTACKS
from byzmesh.core.streams import stream
from byzmesh.learning.learner import Learner


class ByzantineAgent:
    def __init__(self, config: AgentConfig, learner: Learner, links: Transport, recorder: Recorder) -> None:
        assert config.attacker is not None
        self.config, self.learner, self.links, self.recorder = config, learner, links, recorder
        self.attack, self._first = ATTACKS.bind(config.attacker.attack), config.attacker.start
        self.model = learner.model
        self._start = learner.model.clone()
        self._foresight = VictimSimulator(config, learner)
        self._remembers = Traits.of(ATTACKS.of(config.attacker.attack)).before and not config.attacker.paired
        self._state: dict[str, Any] = {}
        self._before: dict[int, Tensor] = {}
        self._inbox: Tensor | None = None
        self._trained = -1

    def publish(self, k: int) -> None:
        self.links.turn(k)
        self._hear(k)
        for victim in self.links.phase.victims:
            if victim.id in self.links.missed:
                message = None
            else:
                message = self.attack(self._context(k, victim)) if k >= self._first else self._train(k)
            if message is None:
                self.links.skip(k, victim.id)
            else:
                self.links.send(k, message, to=victim.id)
            self._foresight.follow(k, victim, self._seen, self._seen.get(victim.id, self._start), message)

    def absorb(self, k: int) -> None:
        if self._trained == k:
            pull = torch.zeros_like(self.model)
            for m, weight in self.links.phase.weights.items():
                pull.add_(self._seen.get(m, self.model) - self.model, alpha=weight)
            self.model.add_(pull)
        if self._remembers:
            self._before = {m: model.clone() for m, model in self._seen.items()}
        self.recorder.record(k, {}, self.state)

    def state(self) -> dict[str, Any]:
        trained = self.learner.state() if self._trained >= 0 else {}
        remembered = prefixed("heard", self._before) if self._remembers else {}
        return trained | remembered | self._foresight.state() | prefixed("attack", self._state)

    def restore(self, state: dict[str, Any]) -> None:
        self.learner.restore(state)
        self._trained = self.recorder.round - 1 if "model" in state else -1
        self._state = unprefixed("attack", state)
        self._before = unprefixed("heard", state)
        self._foresight.restore(state)

    def _hear(self, k: int) -> None:
        inbox, valid = self.links.receive(k, self._start)
        size = len(self._start)
        if inbox is not self._inbox:
            self._inbox, self._rows = inbox, [row.split(size) for row in inbox]
        sound = {m: row for m, row, good in zip(self.links.sources, self._rows, valid, strict=True) if good}
        self._seen = {m: row[0] for m, row in sound.items()}
        if inbox.shape[1] > size:
            self._before = {m: row[1] for m, row in sound.items()}
        elif self._remembers and k == 0:
            self._before = dict.fromkeys(sound, self._start)

    def _context(self, k: int, victim: Victim) -> AttackContext:
        model = self._seen.get(victim.id, self._start)
        return AttackContext(
            round=k,
            rounds=self.config.rounds,
            victim=victim,
            model=model,
            seen=self._seen,
            state=self._state,
            rule=partial(self._foresight.result, k, victim, self._seen, model),
            train=partial(self._train, k),
            make_rng=partial(stream, self.config.seed, "attack", self.config.id, victim.id, k),
            make_wire=partial(self.links.wire, victim.id),
            before=self._before,
            fiedler=self.links.phase.fiedler,
        )

    def _train(self, k: int, relabel: Callable[[Any, int], Any] | None = None) -> Tensor:
        if self._trained != k:
            self._trained = k
            if self.learner.has_data:
                self.learner.step(k, relabel)
        return self.model
