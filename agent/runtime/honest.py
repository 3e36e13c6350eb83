"""An honest agent: it plays the algorithm, sends what that yields, and hands it what comes."""

from collections.abc import Sequence
from functools import partial
from typing import Any

from agent.runtime.aggregator import Aggregator, Kept
from agent.runtime.config import AgentConfig
from agent.runtime.exchange import Exchange
from agent.runtime.joining import joining_model
from agent.runtime.recorder import Models, Recorder
from agent.transport.config import Phase
from byzmesh.algorithms.agent import Agent, RoundDriver
from byzmesh.algorithms.inbox import Inbox
from byzmesh.algorithms.registry import ALGORITHMS
from byzmesh.core import Array, Logbook, Tensor, as_array, as_tensor
from byzmesh.core.streams import Draws, stream
from byzmesh.core.timing import ENDLESS, Compute
from byzmesh.learning.learner import Learner
from byzmesh.rules.registry import WITHOUT_TOLERANCE


def round_driver(config: AgentConfig, learner: Learner, log: Logbook) -> RoundDriver:
    """The run's algorithm, on this agent's learner."""
    agent = Agent(learner, config.id, config.rounds, partial(stream, config.seed, "algorithm", config.id), log)
    return RoundDriver(ALGORITHMS.bind(config.algorithm), agent)


class HonestAgent:
    """An engine calls `publish` and then `absorb` for each round."""

    def __init__(self, config: AgentConfig, learner: Learner, exchange: Exchange, recorder: Recorder) -> None:
        self._config, self._learner, self._exchange, self._recorder = config, learner, exchange, recorder
        self._driver = round_driver(config, learner, recorder.log)
        self._rule = Aggregator(learner, config, config.id, recorder.log)
        self._snapshot, self._model = dict(learner.flat.live), as_array(learner.model)
        self._field = config.profile.model or ""
        """The name of the model's field."""
        self._kept: Kept = None
        self._tells_ages = not config.network.policy.lock_step
        steps = config.training.step.local_steps
        self._jitter = Draws(lambda rng, n: rng.uniform(-1, 1, (n, steps)), config.seed, "compute", config.id)

    def publish(self, k: int) -> None:
        """Play round k up to its exchange, and send."""
        exchange = self._exchange
        if (phase := exchange.turn(k)).away:
            if self._is_forgotten(phase):
                assert self._config.timetable
                exchange.transport.clock.wait_until(exchange.transport.clock.now() + self._config.timetable.interval)
            return
        if phase.weights is not self._rule.weights:
            self._rule.place(phase.weights, phase.tolerance, exchange.ages)
            rows = self._mended if self._learner.parameters < len(self._learner.model) else exchange.incoming.rows
            valid = exchange.incoming.valid
            self._inbox = Inbox(exchange.public, rows, phase.weights, valid, self._combine, self._b(), exchange.ages)
        exchange.remember(self._learner.model)
        ready_at = (
            exchange.transport.clock.now() + self._least_seconds(k, compute) if (compute := self._config.compute) else 0
        )
        message = self._driver.begin(k, exchange.out_degree)
        if compute:
            exchange.transport.clock.wait_until(ready_at)
        self._recorder.note_time()
        exchange.broadcast(k, message)

    def absorb(self, k: int) -> None:
        """Wait for the neighbours, and play round k to its end."""
        if self._exchange.phase.away:
            self._stay_away(k)
            return
        incoming = self._exchange.receive(k, self._exchange.public)
        self._recorder.note_time()
        if self._tells_ages:
            self._exchange.date(k)
            self._recorder.counters.use(self._inbox.senders, self._exchange.ages, incoming.valid)
        self._snapshot, self._kept = self._learner.flat.live.copy(), None
        self._driver.finish(self._inbox)
        del incoming.payloads  # as large as the whole inbox
        if self._kept is not None:
            self._recorder.counters.keep(
                self._inbox.senders, self._given or self._inbox.weights, self._kept, incoming.valid
            )
        if "after" in self._snapshot and self._snapshot["after"].equal(self._learner.model):
            del self._snapshot["after"]
        self._recorder.trace(k, self._exchange.lags, self._model)
        self._recorder.record(k, self._models, self.state)

    def jump(self, k: int) -> None:
        """Go on at round k, with the model as it is."""
        self._recorder.jump(k, self._shown, self.state)

    def state(self) -> dict[str, Any]:
        """What a checkpoint holds."""
        states = {"rule": self._rule.states, "algorithm": self._driver.agent.state}
        return self._snapshot | self._learner.state() | self._exchange.state() | states

    def restore(self, state: dict[str, Any]) -> None:
        """Go on from a checkpoint, or from nothing."""
        self._learner.restore(state)
        self._exchange.restore(state)
        self._rule.states = state.get("rule", {})
        self._driver.restore(state.get("algorithm", {}), ALGORITHMS.is_plugin(self._config.algorithm.name))
        self._snapshot |= {key: state[key] for key in ("before", "after") if key in state}
        self._recorder.snapshot(self._shown(self._recorder.round))

    def _shown(self, rounds: int) -> Models:
        """What a snapshot after so many rounds holds: nothing, if the agent had no part in the last of them."""
        return None if self._exchange.transport.config.phase(rounds - 1).away else self._models

    def _models(self) -> dict[str, Tensor]:
        """The model as it is to be evaluated. The diagnostics still get the one that the rule gave."""
        if (evaluated := self._learner.stepper.evaluated_vector()) is None:
            return self._snapshot
        after = {"after": self._learner.model} if "before" in self._snapshot else {}
        return after | self._snapshot | {"model": evaluated}

    def _is_forgotten(self, phase: Phase) -> bool:
        """Gone for good, and with nobody to follow, it would count rounds without end."""
        endless = self._config.rounds == ENDLESS and not self._config.network.policy.lock_step
        return endless and phase is self._config.phases[-1] and not phase.idle

    def _b(self) -> int:
        return 0 if self._config.rule.name in WITHOUT_TOLERANCE else self._exchange.phase.tolerance

    def _least_seconds(self, k: int, compute: Compute) -> float:
        return float((compute.time + compute.jitter * self._jitter.at(k)).clip(min=0).sum())

    def _stay_away(self, k: int) -> None:
        """In its last round away it has neighbours again, and takes its model from them."""
        exchange, agent, model = self._exchange, self._driver.agent, self._learner.model
        incoming = exchange.receive(k, exchange.public)
        if exchange.phase.weights:
            rows, senders = incoming.rows(self._field), list(exchange.phase.weights)
            self._learner.flat.mend_statistics(model, as_tensor(rows), is_model=True)
            self._rule.states = {}
            combine = partial(joining_model, self._rule, k, self._field)
            agent.model = combine(as_array(model), rows, senders, incoming.valid, self._b())
            self._rule.states, agent.state = {}, {}
            exchange.start_afresh(k, model)
        self._snapshot = self._learner.flat.live.copy()
        self._recorder.trace(k, exchange.lags, self._model)
        self._recorder.record(k, None, self.state)

    def _mended(self, field: str) -> Array:
        own, rows = self._exchange.sent[field], self._exchange.incoming.rows(field)
        if own.shape == self._learner.model.shape:
            self._learner.flat.mend_statistics(as_tensor(own), as_tensor(rows), is_model=field == self._field)
        return rows

    def _combine(self, field: str, own: Array, rows: Array, valid: Sequence[bool], weights: Kept) -> Array:
        """Under compression `own` is the public copy v̂, and the result is v + γ·(rule(v̂) − v̂)."""
        result, kept = self._rule(self._driver.agent.round, field, own, rows, valid, weights)
        if field == self._field or self._kept is None:  # trust counts one field of a round
            self._kept, self._given = kept, weights
        if field == self._field and self._config.diagnostics:
            self._snapshot |= {"before": as_tensor(own), "after": as_tensor(result).clone()}
        if (value := self._exchange.sent[field]) is not own:
            result -= own
            result *= self._exchange.gamma
            result += value
            if self._learner.parameters < len(value):
                self._learner.flat.mend_statistics(as_tensor(value), as_tensor(result)[None], field == self._field)
        return result
