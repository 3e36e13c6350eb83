"""The delivery of one agent that has rounds of its own: its messages are bytes on a transport."""

from collections.abc import Callable, Collection, Iterator, Sequence
from functools import partial
from typing import cast

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor

from agent.config import AgentConfig, AgentPhase
from agent.delivery.base import Arrived, Delivery, Heard, Receivers
from agent.delivery.buffers import Incoming, Outgoing
from agent.delivery.copies import HEAD
from agent.delivery.layout import BEFORE
from agent.transport.base import Payload, Transport
from agent.transport.config import OPENING_BYTES, TransportConfig
from attacks.context import Traits, Wire
from attacks.registry import ATTACKS
from byzmesh.algorithms.messages import Message
from byzmesh.core import Array, as_tensor
from byzmesh.core.timing import ENDLESS
from byzmesh.runlog.records import Counters
from byzmesh.runlog.records.traces import Lags

MakeTransport = Callable[[TransportConfig, Counters], Transport]


class LinkDelivery(Delivery):
    """The transport decides what has come by when: through sockets, by a virtual clock, or as a trace tells."""

    def __init__(self, config: AgentConfig, model: Tensor, counters: Counters, make_transport: MakeTransport) -> None:
        super().__init__([config], model)
        self._config, self._counters = config, counters
        attacker = config.attacker
        self._heard_layout = self._tap_layout if attacker and attacker.hears_before else self.layout
        self._hears_compressed = config.compression is not None and not (attacker and attacker.hears_whole)
        self.transport = make_transport(self._transport_config(len(model)), counters)
        self.clock = self.transport.clock
        self.is_asynchronous = not config.network.policy.lock_step
        self._outgoing = Outgoing(self._tap_layout if config.hearing_before else self.layout, model)
        self.sent = self.public = {name: self._outgoing.values[name][None] for name in self.layout.slots}
        # An attacker holds on to what it heard while other agents of its process take their turn.
        self._incoming = Incoming(self._heard_layout, self._most_sources(), model, private=attacker is not None)
        self._first_used: dict[int, tuple[int, int]] = {}
        self._enter()

    def open(self, k: int, rejoins: bool = False) -> None:
        if k < self._config.rounds:
            self.transport.open(k, rejoins)

    def send_opening(self, payload: memoryview, receivers: list[int]) -> None:
        self.transport.send_opening(payload, receivers)

    def receive_opening(self, sender: int) -> memoryview | None:
        return self.transport.receive_opening(sender)

    def leave(self, k: int) -> None:
        self.transport.leave(k)

    def went_on(self, k: int) -> bool:
        return self.transport.went_on(k)

    def is_over(self) -> bool:
        return self.transport.is_over()

    def catch_up(self, k: int) -> int:
        return self.transport.catch_up(k)

    def is_left_alone(self, k: int) -> bool:
        """So it is for an attacker that has lost its last link in a run that only the clock ends."""
        if self._config.rounds != ENDLESS or self._config.attacker is None:
            return False
        phase = self._config.phases[-1]
        return k >= phase.first and not (phase.sources or phase.idle or phase.victims)

    def turn(self, k: int) -> None:
        has_departures = not self.transport.gone <= self.departed
        self.departed |= self.transport.gone
        if self.transport.turn(k) is not self._phase or has_departures:
            self._enter()
        if self._is_forgotten():
            assert self._config.timetable
            self.clock.wait_until(self.clock.now() + self._config.timetable.interval)

    def remember(self, places: slice, models: Array) -> None:
        if self._config.hearing_before:
            self._outgoing.pack({BEFORE: models})

    def publish(self, k: int, places: slice, message: Message) -> None:
        self._outgoing.pack(message)
        self._send_whole(k, usual=self.layout.size)

    def deliver(self, k: int, forged: bool) -> Iterator[object]:
        is_awaited = forged == (self._config.attacker is None)
        return self.transport.pauses(k) if is_awaited else iter(())

    def hear(self, k: int, attacker: int) -> Heard:
        _, rows, valid = self._collect(k)
        places = {m: row for row, m in enumerate(self.transport.sources) if valid is None or valid[row]}
        return Heard(rows, places, self.transport.missed)

    def send(self, k: int, links: Sequence[tuple[int, int]], message: Message, silent: Collection[int]) -> None:
        for place, (_, victim) in enumerate(links):
            if place in silent:
                self.transport.skip(k, victim)
            else:
                self._outgoing.pack({name: rows[place, ...] for name, rows in message.items()})
                self._send_packed(k, victim)

    def receive(self, k: int, agents: Sequence[int]) -> Arrived:
        payloads, unused, valid = self._collect(k)

        def rows(name: str) -> Array:
            matrix = unused.pop(name) if name in unused else self._incoming.filled(name, payloads)
            return matrix[None]

        is_dated = self.is_asynchronous and not self._phase.away
        ages = self._ages(k, valid) if is_dated else None
        return Arrived(rows, None if valid is None else np.array([valid]), ages)

    def wire(self, victim: int, field: str, others: Callable[[str], Array]) -> Wire:
        return self.transport.wire(victim, partial(self._raw_payload, field, others))

    def longest_wait(self) -> float:
        return self.transport.longest_wait()

    def close(self) -> None:
        self.transport.close()

    def _is_forgotten(self) -> bool:
        """Gone for good, and with nobody to follow, an honest agent would count rounds without end."""
        config, phase = self._config, self._phase
        if not (phase.away and self.is_asynchronous and config.timetable and config.attacker is None):
            return False
        return config.rounds == ENDLESS and phase is config.phases[-1] and not phase.idle

    def _collect(self, k: int) -> tuple[dict[int, Payload], dict[str, Array], list[bool] | None]:
        """Wait for round k. Gives what came, that as matrices, and which rows are sound unless all are."""
        payloads, sources = self._payloads(k), self.transport.sources
        self.origins = self.transport.origins
        rows = {name: self._incoming.filled(name, payloads) for name in self._heard_layout.slots}
        faults = self.layout.faults(rows)
        is_complete = len(payloads) == len(sources)
        lags = self._lags(k) if self.transport.origins or not is_complete else None
        self.lags = {} if lags is None else {self._config.id: lags}
        if is_complete and not faults:
            return payloads, rows, None
        for row, reason in sorted(faults.items()):
            if sources[row] in payloads:
                self._counters.reject(sources[row], reason, k)
        return payloads, rows, [m in payloads and row not in faults for row, m in enumerate(sources)]

    def _ages(self, k: int, valid: list[bool] | None) -> NDArray[np.int64]:
        """Whatever round a message claims, it grows older from the first in which it is used."""
        sources = self.transport.sources
        valid = [True] * len(sources) if valid is None else valid
        for m, origin in self.transport.origins.items():
            if m not in self._first_used or self._first_used[m][0] != origin:
                self._first_used[m] = origin, min(origin, k)
        ages = [k - self._first_used[m][1] if sound else 0 for m, sound in zip(sources, valid, strict=True)]
        self._counters.use(sources, ages, valid)
        return np.array([ages], np.int64)

    def _payloads(self, k: int) -> dict[int, Payload]:
        return self.transport.receive(k)

    def _lags(self, k: int) -> Lags | None:
        """A message that a shaped link lost counts as having come: the seed tells of that loss."""
        origins, missed = self.transport.origins, self.transport.missed
        lags = [None if m in missed else k - origins.get(m, k) for m in self.transport.sources]
        return None if all(lag == 0 for lag in lags) else lags

    def _send_whole(self, k: int, usual: int) -> None:
        receivers, payload = self._receivers, self._outgoing.payload
        receivers.count_whole(self._counters, usual)
        self.transport.send(k, payload[: self.layout.size], receivers.plain)
        self.transport.send(k, payload, receivers.with_before)

    def _send_packed(self, k: int, victim: int) -> None:
        self._counters.bytes_sent += self.layout.size
        copy = memoryview(bytearray(self._outgoing.payload))  # the next victim's message will take its place
        self.transport.send(k, copy, [victim])

    def _raw_payload(self, field: str, others: Callable[[str], Array], forged: Array) -> bytes:
        payload = b""
        for name, slot in self.layout.slots.items():
            value = as_tensor(forged if name == field else others(name)).detach().to("cpu", slot.dtype).ravel()
            payload = payload.ljust(slot.span.start, b"\0") + value.view(torch.uint8).numpy().tobytes()
        return payload

    def _transport_config(self, entries: int) -> TransportConfig:
        config, attacker = self._config, self._config.attacker
        return TransportConfig(
            run=config.run,
            id=config.id,
            seed=config.seed,
            rounds=config.rounds,
            network=config.network,
            peers=config.peers,
            phases=config.phases,
            size=self._heard_layout.size + (HEAD.size if self._hears_compressed else 0),
            trusting=attacker is not None,  # attackers hear only honest agents
            beats=attacker is None or Traits.of(ATTACKS.of(attacker.attack)).beats,
            compressed=self._hears_compressed,
            opening=4 * entries + OPENING_BYTES if config.network.open_ended else 0,
        )

    def _most_sources(self) -> int:
        phases, sampling = self._config.phases, self._config.network.sampling
        if sampling:
            return max(len(phase.tapped) + sampling.degree(len(phase.weights)) for phase in phases)
        return max(len(phase.sources) for phase in phases)

    def _enter(self) -> None:
        self._phase = cast(AgentPhase, self.transport.phase)
        self.phases = {self._config.id: self._phase}
        self._receivers = Receivers(self._config, self._phase, self.layout.size, self._tap_layout.size, self.departed)
        self._incoming.place(self.transport.sources)
