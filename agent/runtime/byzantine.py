"""A Byzantine agent: it hears the honest, and then forges every field of one message per victim."""

import math
from collections.abc import Callable, Mapping, Sequence
from typing import Any

import torch

from agent.runtime.aggregator import Kept
from agent.runtime.config import AgentConfig
from agent.runtime.exchange import BEFORE, Exchange
from agent.runtime.honest import round_driver
from agent.runtime.recorder import Recorder
from attacks.context import Traits, Victim, Wire
from attacks.forger import Forged, Forger, Link, Targets
from attacks.registry import ATTACKS
from byzmesh.algorithms.inbox import Inbox
from byzmesh.algorithms.messages import Message
from byzmesh.algorithms.registry import ALGORITHMS
from byzmesh.core import (
    Array,
    Logbook,
    as_array,
    as_kind_of,
    as_tensor,
    computable,
    copied,
    namespace,
    stacked,
    weighted_sum,
)
from byzmesh.learning.learner import Learner
from byzmesh.learning.tampering import Tampering
from byzmesh.rules.aggregator import Aggregator


class ByzantineAgent:
    """Outside its attack, and in rounds where that trains, it also plays the algorithm, under the mean."""

    def __init__(self, config: AgentConfig, learner: Learner, exchange: Exchange, recorder: Recorder) -> None:
        assert config.attacker is not None
        self._config, self._learner, self._exchange, self._recorder = config, learner, exchange, recorder
        self._start = config.attacker.start
        self._stop = math.inf if config.attacker.stop is None else config.attacker.stop
        self.id, self.rank, self.log = config.id, config.attacker.rank, recorder.log
        self._driver = round_driver(config, learner, Logbook())
        self._initial = {name: namespace(value).zeros_like(value) for name, value in exchange.sent.items()}
        """What stands in for a value that was not heard: the starting model, or 0."""
        self._model = config.profile.model or ""
        """The name of the model's field."""
        if self._model in self._initial:
            self._initial[self._model] = as_array(learner.model.clone())
        self._hears_before, traits = config.attacker.hears_before, Traits.of(ATTACKS.of(config.attacker.attack))
        self._remembers = traits.before and not self._hears_before and self._model in self._initial
        self.states: dict[str, dict[Any, Any]] = {}
        self.victim_states: dict[int, dict[str, Any]] = {}
        sizes = len(learner.model), learner.parameters
        rule = Aggregator(config.rule, config.seed, config.rounds, *sizes, config.profile.stream_of)
        trigger = config.attacker.trigger.loaded() if config.attacker.trigger else None
        self._forger = Forger(
            config.attacker.attack, config.profile, config.seed, config.rounds, self._initial, rule, trigger, False
        )
        self._before: dict[int, Array] = {}
        self._trained, self._in_round = -1, False
        self._trains, self._stopped = traits.trains, False
        self._untrained = dict(self._initial)
        """By field: the own value at the start of the round, which only the model has."""

    def publish(self, k: int) -> None:
        """It has nothing to send before it has heard the others."""
        self._exchange.turn(k)

    def absorb(self, k: int) -> None:
        """Wait for the honest agents' round k, and answer each victim."""
        self._hear(k)
        for victim in self._exchange.phase.victims:
            message = None if victim.id in self._exchange.transport.missed else self._answer(k, victim)
            self._send(k, message, victim)
        self._finish_training()
        if self._remembers:
            earlier = self._before if self._config.network.sampling else {}  # few are heard twice in a row
            self._before = earlier | {m: copied(model) for m, model in self._seen[self._model].items()}
        self._recorder.record(k, dict, self.state)

    def jump(self, k: int) -> None:
        """Go on at round k."""
        self._recorder.jump(k, lambda rounds: dict, self.state)

    def state(self) -> dict[str, Any]:
        """What a checkpoint holds. Most attackers keep nothing, and then need none."""
        parts = {"algorithm": self._driver.agent.state, "victim": self.victim_states}
        parts["attack"] = {field: state for field, state in self.states.items() if state}
        kept: dict[str, Any] = {key: part for key, part in (parts | {"stopped": self._stopped}).items() if part}
        kept |= ({"heard": self._before} if self._remembers else {}) | self._exchange.state()
        return kept | self._learner.state() if self._trained >= 0 else kept

    def restore(self, state: dict[str, Any]) -> None:
        """Go on from a checkpoint, or from nothing."""
        self._learner.restore(state)
        self._exchange.restore(state)
        self._trained = self._recorder.round - 1 if "model" in state else -1
        self._driver.restore(state.get("algorithm", {}), ALGORITHMS.is_plugin(self._config.algorithm.name))
        self._before = {m: as_kind_of(self._initial[self._model], model) for m, model in state.get("heard", {}).items()}
        self.victim_states, self.states = state.get("victim", {}), state.get("attack", {})
        self._stopped = state.get("stopped", False)

    def _answer(self, k: int, victim: Victim) -> Message | None:
        if self._start <= k < self._stop:
            return self._forge(k, victim)
        if k >= self._stop and not self._stopped and self._trained != self._round:
            self._stopped = True
            self._catch_up()
        return self._train()

    def _catch_up(self) -> None:
        """An attack that does not train leaves its agent's model behind, and to send that would not be honest."""
        if not self._trains and (heard := list(self._seen.get(self._model, {}).values())):
            self._driver.agent.state = {}
            if heard[0].shape == self._learner.model.shape:
                self._driver.agent.model = weighted_sum(stacked(heard), [1 / len(heard)] * len(heard))

    def _send(self, k: int, message: Message | None, victim: Victim) -> None:
        self._exchange.send(k, message, victim.id)
        if self.victim_states:
            values = {field: as_array(value)[None] for field, value in (message or self._initial).items()}
            self._forger.follow(self._targets(victim), k, self._rows, Forged(values, () if message else [0]))

    def _finish_training(self) -> None:
        """Play the algorithm's round to its end, if it was begun."""
        if self._in_round:
            weights, self._in_round = self._exchange.phase.weights, False
            valid = [m in self._heard for m in weights]
            self._driver.finish(Inbox(self._own, self._neighbours, weights, valid, self._gossip))

    def _hear(self, k: int) -> None:
        stand_in = self._initial | ({BEFORE: self._initial[self._model]} if self._hears_before else {})
        incoming, sources = self._exchange.receive(k, stand_in), self._exchange.transport.sources
        self._recorder.trace(k, self._exchange.lags, None)
        self._round, self._heard = k, {m: i for i, m in enumerate(sources) if incoming.valid[i]}
        self._rows = {field: incoming.rows(field) for field in stand_in}
        del incoming.payloads  # as large as all these rows
        flat = {field: computable(rows, leading=1) for field, rows in self._rows.items()}
        self._seen = {field: {m: rows[i] for m, i in self._heard.items()} for field, rows in flat.items()}
        if self._trains and self._trained != k and self._model in self._initial:
            self._untrained[self._model] = as_array(self._learner.model.clone())
        if self._hears_before:
            self._before = self._seen[BEFORE]
        elif self._remembers and k == 0:
            known = self._exchange.transport.config.sources if self._config.network.sampling else self._heard
            self._before = dict.fromkeys(known, self._initial[self._model])

    def _targets(self, victim: Victim) -> Targets:
        stand_ins = [] if victim.id in self._exchange.transport.sources else list(self._heard)
        return self._forger.arrange([Link(self, victim, self._heard, stand_ins, self._exchange.phase.fiedler)])[0]

    def _forge(self, k: int, victim: Victim) -> Message | None:
        forged = self._forger.forge(self._targets(victim), k, self._rows)
        return None if forged.silent else {field: value[0, ...] for field, value in forged.message.items()}

    def before(self, field: str) -> Mapping[int, Array]:
        """The honest values from before their step."""
        return self._before if field == self._model else dict.fromkeys(self._heard, computable(self._initial[field]))

    def loss(self, candidate: Array, k: int) -> float:
        """The loss of a model on the own batch."""
        return self._learner.loss(candidate, k)

    def untrained(self, field: str) -> Array | None:
        """The own value at the start of the round."""
        return computable(self._untrained[field]) if self._trains else None

    def wire(self, victim: int, field: str, others: Callable[[str], Array]) -> Wire:
        """The raw connection to a victim."""
        return self._exchange.wire(victim, field, others)

    def train(self, field: str, relabel: Any = None, *, poison: Any = None, quiet: Any = None) -> Array:
        """A copy of what it would send if it were honest."""
        return copied(computable(self._train(Tampering(relabel, poison, quiet))[field]))

    def _train(self, tampering: Tampering | None = None) -> Message:
        if self._trained != (k := self._round):
            self._trained, self._in_round, self._learner.tampering = k, True, tampering
            self._own = {
                field: as_array(copied(value))
                for field, value in self._driver.begin(k, self._exchange.out_degree).items()
            }
        return self._own

    def _neighbours(self, field: str) -> Array:
        own, rows = as_tensor(self._own[field]), as_tensor(self._rows[field])
        heard = [rows[self._heard[m]] if m in self._heard else own for m in self._exchange.phase.weights]
        return as_array(torch.stack([own, *heard])[1:])

    def _gossip(self, field: str, own: Array, rows: Array, valid: Sequence[bool], weights: Kept) -> Array:
        x, others = as_tensor(computable(own)), as_tensor(computable(rows, leading=1))
        pull = torch.zeros_like(x)
        gamma = self._exchange.gamma if self._exchange.public[field] is not self._exchange.sent[field] else 1.0
        for row, weight in zip(others, weights or self._exchange.phase.weights.values(), strict=True):
            pull.add_(row - x, alpha=gamma * weight)
        return as_array((x + pull).view(own.shape))
