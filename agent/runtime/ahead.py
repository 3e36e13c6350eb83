"""A Byzantine agent outside lock-step. If it waited for its victims, it would always come last and be left out."""

from typing import Any, cast

from agent.runtime.byzantine import ByzantineAgent
from agent.runtime.config import AgentConfig, AgentPhase
from agent.runtime.exchange import Exchange
from agent.runtime.recorder import Recorder
from attacks.context import Victim
from byzmesh.algorithms.messages import Message
from byzmesh.core import Array, copied
from byzmesh.learning.learner import Learner


class AheadAgent(ByzantineAgent):
    """Whenever a victim has moved on, it forges from the newest values that it has, for that victim's next round.

    Its own round is the highest that it has heard of, so it may play a round several times, or not at all.
    """

    def __init__(self, config: AgentConfig, learner: Learner, exchange: Exchange, recorder: Recorder) -> None:
        super().__init__(config, learner, exchange, recorder)
        ends = [*(phase.first for phase in config.phases[1:]), config.rounds]
        self._last = {
            each.id: end - 1 for phase, end in zip(config.phases, ends, strict=True) for each in phase.victims
        }
        """By victim: the last round in which it is one."""
        joins = [(phase.first, each.id) for phase in config.phases for each in phase.victims if each.id in phase.idle]
        self._joins = sorted((k + later, m) for k, m in joins for later in (0, 1))
        """The round in which a victim only listens, and its first one back."""
        self._next = self._led = -1
        self._sent: dict[int, int] = {}
        self._reached: dict[int, int] = {}
        self._latest: dict[int, tuple[int, Array]] = {}

    def absorb(self, k: int) -> None:
        """Wait for any news, and answer the victims that have moved on."""
        self._hear(k)
        origins, rounds = self._exchange.transport.origins, self._config.rounds
        self._led = k - 1 if k > self._next else self._led  # by the word of neighbours that send nothing
        front = max(self._led, max(origins.values(), default=k - 1))
        if origins or k == 0 or self._led >= 0:
            self._serve_all(origins, front)
        self._finish_training()
        if all(self._sent.get(m, -1) >= last for m, last in self._last.items()):
            self.jump(rounds)
        elif (following := min(front + 1, rounds - 1)) > k:
            self.jump(following)
        self._next = self._recorder.round

    def restore(self, state: dict[str, Any]) -> None:
        """It did not train in the round at which it goes on."""
        super().restore(state)
        self._trained = min(self._trained, self._recorder.round - 1)
        self._next = self._recorder.round

    def _serve_all(self, origins: dict[int, int], front: int) -> None:
        for m in self._last:
            reached = origins.get(m, -1) if m in self._exchange.transport.sources else front
            if reached > self._reached.get(m, -2):
                self._serve(m, self._rounds_for(m, reached))
        while self._joins and self._joins[0][0] <= front + 1:  # one that is away says nothing, so the others tell
            k, m = self._joins.pop(0)
            self._serve(m, range(max(k, self._sent.get(m, -1) + 1), k + 1))

    def _rounds_for(self, victim: int, reached: int) -> range:
        """A quorum takes only that round's message. The further the victim got meanwhile, the more are sent."""
        network, gained = self._config.network, reached - self._reached.get(victim, reached - 1)
        lead = min(2 * gained - 1, network.window - 1) if len(network.policy.usable(0)) == 1 else 1
        self._reached[victim], sent = reached, self._sent.get(victim, -1)
        first = max(sent + 1, reached + (not network.policy.waits))
        last = max(reached + lead, first if not network.policy.waits else -1)
        return range(first, min(last + 1, self._config.rounds))

    def _serve(self, m: int, rounds: range) -> None:
        message: Message | None = None
        forged = False
        for k in rounds:
            self._sent[m] = k
            if victim := self._victim(m, k):
                if not forged:
                    message, forged = self._answer(k, victim), True
                self._send(k, message, victim)

    def _victim(self, m: int, k: int) -> Victim | None:
        phase = cast(AgentPhase, self._exchange.transport.config.phase(k))
        return next((victim for victim in phase.victims if victim.id == m), None)

    def _hear(self, k: int) -> None:
        """Without taps, what a source sent before its newest message serves as its model from before the step."""
        before = self._before
        super()._hear(k)
        for m, model in self._seen[self._model].items() if self._remembers else ():
            origin, (earlier, held) = self._exchange.transport.origins[m], self._latest.get(m, (-1, None))
            if origin != earlier:
                before[m], self._latest[m] = (
                    self._initial[self._model] if held is None else held,
                    (origin, copied(model)),
                )
            self._before = before
