"""A Byzantine agent: what it has heard, and its own training."""

import math
from collections.abc import Callable, Collection, Mapping, Sequence
from functools import partial
from typing import Any

import torch

from agent.config import AgentConfig
from agent.delivery.base import Delivery
from agent.delivery.layout import BEFORE
from agent.runtime.overheard import Overheard
from agent.runtime.player import Player
from attacks.context import Traits, Victim, Wire
from attacks.forger import Link
from attacks.registry import ATTACKS
from byzmesh.algorithms.addressing import Addressed
from byzmesh.algorithms.inbox import Neighbours
from byzmesh.algorithms.messages import Message
from byzmesh.core import Array, Logbook, as_array, as_kind_of, as_tensor, computable, copied, is_torch
from byzmesh.learning.learner import Learner
from byzmesh.learning.tampering import Tampering

Received = Mapping[str, Mapping[int, Array]]
"""By field and sender: the messages of one exchange that were meant for the attacker."""


class ByzantineAgent:
    """Outside its attack, and in rounds where that trains, it also plays the algorithm, under the mean."""

    def __init__(self, config: AgentConfig, learner: Learner, delivery: Delivery, log: Logbook) -> None:
        assert config.attacker is not None
        self.config, self.attack, self._profile = config, config.attacker, config.profile
        self.id, self.rank, self.log = config.id, config.attacker.rank, log
        self.device = str(learner.model.device)
        self._learner, self._delivery, self.has_data = learner, delivery, learner.has_data
        self._player = Player(config, learner, delivery, Logbook())
        self._is_addressed = config.profile.is_addressed
        self._stop = math.inf if self.attack.stop is None else self.attack.stop
        self._model = config.profile.model or ""
        """The name of the model's field."""
        slots = {name: slot for channel in delivery.channels for name, slot in channel.layout.slots.items()}
        self.initial = {name: as_array(learner.model.new_zeros(s.shape, dtype=s.dtype)) for name, s in slots.items()}
        """What stands in for a value that was not heard: the starting model, or 0."""
        if self._model in self.initial:
            self.initial[self._model][:] = self._shared_model()
        traits = Traits.of(ATTACKS.of(self.attack.attack))
        self._trains, self._is_on_wire = traits.trains, traits.on_wire
        self._ever_plays = traits.trains or self.attack.start > 0 or self.attack.stop is not None
        self._remembers = traits.before and not self.attack.hears_before and self._model in self.initial
        self._last_with_model = max(filter(self._profile.has_model, range(len(delivery.channels))), default=None)
        self.states: dict[str, dict[Any, Any]] = {}
        self.victim_states: dict[int, dict[str, Any]] = {}
        self._before: dict[int, Array] = {}
        self._keeps_steps = traits.before and any(each.repeats_model for each in self._profile.exchanges)
        self._steps: dict[int, Array] = {}
        """By honest agent: its latest step of this round."""
        self._untrained = dict(self.initial)
        """By field: the own value at the start of the round, which only the model has."""
        self._trained = -1
        self._is_in_round = self._has_stopped = False
        self._unplayed: list[Received] = []
        """The round's exchanges so far, since its attack may begin to train in a later one."""
        self._heard: dict[int, int] = {}
        self._overheard = Overheard(self.id, self._profile, is_complete=self.attack.hears_whole)
        self.missed: Collection[int] = ()
        self._links: tuple[object, list[Link]] | None = None

    def hear(self, k: int, exchange: int) -> None:
        """Take in the honest agents' messages of this exchange."""
        self._round, self._exchange, self._phase = k, exchange, self._delivery.phases[self.id]
        self._channel, self._tick = self._delivery.channels[exchange], self._delivery.tick(k, exchange)
        self._rows, heard, missed, self._addressed = self._channel.hear(self._tick, self.id)
        if heard != self._heard or missed != self.missed or self._is_addressed:
            self._heard, self.missed, self._links = heard, missed, None
        if self._addressed is not None:
            self._overheard.tables[exchange] = self._addressed
        if exchange == 0:
            self._start_round(k)
        if self._keeps_steps and self._profile.has_model(exchange) and not self._repeats_model():
            models, before = self._seen(self._model), self.before(self._model)
            self._steps = {m: models[m] - before[m] for m in models if m in before}

    def rows(self) -> dict[str, Array]:
        """By field of this exchange, the matrix in which the messages that it heard lie."""
        return {field: self._here(self._rows[field]) for field in self._channel.layout.slots}

    def links(self) -> list[Link]:
        """To the victims that get a message. The list is the same object for as long as nothing changes."""
        if self._links is None or self._links[0] is not self._phase:
            self._links = self._phase, [self.link(victim) for victim in self._phase.victims if self._writes_to(victim)]
        return self._links[1]

    def link(self, victim: Victim) -> Link:
        """Where no link leads back from a victim, or nobody writes to it, all who are heard stand for it."""
        if self._addressed is None:
            is_source = victim.id in self._phase.weights or victim.id in self._phase.tapped
            return Link(self, victim, self._heard, [] if is_source else list(self._heard), self._phase.fiedler)
        heard = {m: self._addressed[m].get(victim.id, row) for m, row in self._heard.items()}
        victim = self._overheard.as_addressed(self._exchange, victim)
        is_known = victim.id in heard and not heard.keys().isdisjoint(victim.honest)
        return Link(self, victim, heard, [] if is_known else [m for m in heard if m != victim.id], self._phase.fiedler)

    def unasked_link(self) -> Link | None:
        """At the end of a round in which nobody has asked it: a link for which its attack still has to train."""
        is_last = self._exchange + 1 == len(self._profile.exchanges) and not self._profile.server
        if not (self._trains and is_last and self._trained != self._round and self.attacks_in(self._round)):
            return None
        return self.link(self._phase.victims[0]) if self._phase.victims and not self.links() else None

    def attacks_in(self, k: int) -> bool:
        """Whether round k lies between the start and the stop of its attack."""
        return self.attack.start <= k < self._stop

    def honest_message(self, k: int, victim: int) -> Message:
        """What it sends for round k outside its attack."""
        self._behave(k)
        return self._messages.get(victim, self._own)

    def conclude(self) -> None:
        """All victims that get a message are served. Play the algorithm on, if its round was begun."""
        exchange = self._profile.exchanges[self._exchange]
        if exchange.addressed:
            served = {link.victim.id for link in self.links()}
            self._channel.send_empty(self._tick, self.id, [v.id for v in self._phase.victims if v.id not in served])
        if exchange.from_server and self._phase.weights and self._ever_plays:
            self._train()  # it takes the server's model also where it had nothing to send
        if self._is_in_round:
            self._play_on(self._received())
        elif self._exchange + 1 < len(self._profile.exchanges):
            is_needed = self._trains or bool(exchange.wishes)
            self._unplayed.append(self._received(copied) if is_needed else {})
        if self._exchange == self._last_with_model:
            if self._remembers:
                self._remember()
            if self._round + 1 == self._stop and not self._profile.has_model(0):
                self._catch_up()
                self._trained = self._round  # so that a checkpoint holds that model

    def train(self, field: str, relabel: Any = None, *, poison: Any = None, quiet: Any = None) -> Array:
        """A copy of what it would send if it were honest, but for this tampering."""
        self._train(Tampering(relabel, poison, quiet))
        return copied(computable(self._own[field]))

    def untrained(self, field: str) -> Array | None:
        """For an attack that trains: the own value at the start of the round."""
        return computable(self._untrained[field]) if self._trains else None

    def before(self, field: str) -> Mapping[int, Array]:
        """By agent that it heard, the value from before that one's step."""
        if field != self._model:
            return dict.fromkeys(self._heard, computable(self.initial[field]))
        if self._repeats_model():  # what gossip has moved, the attack's own work included, is no part of the step
            return {m: model - self._steps[m] for m, model in self._seen(field).items() if m in self._steps}
        return self._seen(BEFORE) if self.attack.hears_before else self._before

    def loss(self, candidate: Array, k: int) -> float:
        """On its own batch, which stands in for a victim's."""
        return self._learner.loss(candidate, k)

    def loss_gradient(self, candidate: Array, k: int) -> Array:
        """Of that loss."""
        return self._learner.loss_gradient(candidate, k)

    def wire(self, victim: int, field: str, others: Callable[[str], Array]) -> Wire:
        """The raw connection to a victim."""
        return self._channel.wire(self._tick, victim, field, others)

    def state(self) -> dict[str, Any]:
        """What a checkpoint holds. Most attackers keep nothing, and can then go on without one."""
        parts = {
            "algorithm": self._player.agent.state,
            "victim": self.victim_states,
            "attack": {field: state for field, state in self.states.items() if state},
            "stopped": self._has_stopped,
        }
        kept: dict[str, Any] = {key: part for key, part in parts.items() if part}
        if self._remembers:
            kept["heard"] = self._before
        kept |= self._delivery.state(self.id)
        return kept | self._learner.state() if self._trained >= 0 else kept

    def restore(self, state: dict[str, Any], k: int) -> None:
        """Go on at round k from a checkpoint, or from nothing."""
        self._learner.restore(state)
        self._delivery.restore(self.id, state)
        self._trained = k - 1 if "model" in state else -1
        self._player.restore(state.get("algorithm", {}))
        self._before = {m: as_kind_of(self.initial[self._model], model) for m, model in state.get("heard", {}).items()}
        self.victim_states, self.states = state.get("victim", {}), state.get("attack", {})
        self._has_stopped = state.get("stopped", False)

    def _start_round(self, k: int) -> None:
        self._unplayed = []
        if self._trains and self._trained != k and self._model in self.initial:
            self._untrained[self._model] = copied(self._shared_model())
        if self._remembers and k == 0:
            ever_heard = sorted({m for phase in self.config.phases for m in phase.sources})
            known = ever_heard if self._hears_by_turns() else self._heard
            self._before = dict.fromkeys(known, self.initial[self._model])

    def _repeats_model(self) -> bool:
        return self._profile.exchanges[self._exchange].repeats_model

    def _remember(self) -> None:
        """Without taps, what a source sent in this round serves as its model from before the next step."""
        earlier = self._before if self._hears_by_turns() else {}
        self._before = earlier | {m: copied(model) for m, model in self._seen(self._model).items()}

    def _hears_by_turns(self) -> bool:
        """Few are then heard twice in a row."""
        return self.config.network.sampling is not None or self._is_addressed

    def _shared_model(self) -> Array:
        return self._learner.sharing.shared(as_array(self._learner.model))

    def _writes_to(self, victim: Victim) -> bool:
        """An attack on the wire decides for itself what it sends."""
        if self._addressed is None:
            return True
        if self.attacks_in(self._round):
            return self._is_on_wire or self._overheard.is_heeded(self._exchange, victim.id)
        self._behave(self._round)
        return victim.id in self._messages

    def _received(self, keep: Callable[[Array], Array] = lambda value: value) -> Received:
        places = {m: self._heard[m] for m in self._phase.weights if m in self._heard}
        if self._addressed is not None:
            places = {m: self._addressed[m][self.id] for m in places if self.id in self._addressed[m]}
        return {field: {m: keep(rows[row, ...]) for m, row in places.items()} for field, rows in self.rows().items()}

    def _seen(self, field: str) -> dict[int, Array]:
        rows = self._rows[field]
        return {m: self._here(rows[row, ...]) for m, row in self._heard.items()}

    def _here(self, array: Array) -> Array:
        """The agents of one process may compute on different GPUs."""
        return array.to(self.device) if is_torch(array) else array

    def _behave(self, k: int) -> None:
        """Play the round as an honest agent."""
        if k >= self._stop and not self._has_stopped and self._trained != self._round:
            self._has_stopped = True
            if self._profile.has_model(self._exchange):
                self._catch_up()
        self._train()

    def _catch_up(self) -> None:
        """An attack that does not train leaves its agent's model behind, and to send that would not be honest."""
        if self._trains or self._profile.server or not self._heard:
            return
        agent = self._player.agent
        heard = torch.stack([as_tensor(model) for model in self._seen(self._model).values()])
        agent.state = {}
        agent.model = self._learner.sharing.completed(heard.mean(dim=0), self._learner.model)

    def _train(self, tampering: Tampering | None = None) -> None:
        """Play the round up to the present exchange. Only a round's first call counts."""
        if self._trained == self._round:
            return
        self._trained, self._is_in_round = self._round, True
        self._learner.tampering = tampering
        self._player.begin(self._round, self._phase)
        self._take_message()
        for received in self._unplayed:
            self._play_on(received)

    def _take_message(self) -> None:
        """A copy, since the algorithm's may lie in the model."""
        sent = self._player.message()
        addressed = sent if isinstance(sent, Addressed) else Addressed({}, sent)
        messages = addressed.own, *addressed.distinct
        copies = {id(message): {name: copied(value) for name, value in message.items()} for message in messages}
        self._own: Message = copies[id(addressed.own)]
        self._messages = {m: copies[id(message)] for m, message in addressed.messages.items()}

    def _play_on(self, received: Received) -> None:
        weights, senders = self._phase.weights, next(iter(received.values()), {})
        rows = partial(self._neighbours, received)
        neighbours = Neighbours(weights, [m in senders for m in weights], [0] * len(weights), b=0, rows=rows)
        self._player.advance(partial(self._gossip, rows), neighbours)
        self._is_in_round = self._player.exchange < len(self._profile.exchanges)
        if self._is_in_round:
            self._take_message()

    def _neighbours(self, received: Received, field: str) -> Array:
        own, came = self._own[field], received.get(field, {})
        rows = [as_tensor(came.get(m, own)) for m in self._phase.weights]
        return as_array(torch.stack([as_tensor(own), *rows])[1:])

    def _gossip(self, rows: Callable[[str], Array], field: str, weights: Sequence[float] | None) -> Array:
        own = self._own[field]
        x, others = as_tensor(computable(own)), as_tensor(computable(rows(field), leading=1))
        gamma = self._delivery.gamma if field in self._delivery.channels[self._player.exchange].compressed else 1.0
        pull = torch.zeros_like(x)
        for row, weight in zip(others, weights or self._phase.weights.values(), strict=True):
            pull.add_(row - x, alpha=gamma * weight)
        return as_array((x + pull).view(own.shape))
