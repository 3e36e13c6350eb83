"""Messages of named fields, over a transport of bytes. Here a message is taken whole or not at all."""

import math
from collections.abc import Callable, Mapping, Sequence
from functools import partial

import torch
from torch import Tensor

from agent.runtime.buffers import Incoming, Outgoing, is_plainly_finite, lay_out, size_of
from agent.runtime.config import AgentConfig, AgentPhase
from agent.transport.base import Payload, Transport
from agent.transport.config import TransportConfig
from attacks.context import Traits, Wire
from attacks.registry import ATTACKS
from byzmesh.algorithms.messages import Field, Message
from byzmesh.core import Array, PluginFailed, as_tensor
from byzmesh.runlog.records import Counters

BEFORE = "model before"
"""An extra field for the receivers that ask for it: the model at the start of the round."""

Connect = Callable[[TransportConfig, Counters], Transport]


class Delivery:
    """What one round brought. A message that is missing, or has an entry that is not finite, counts as `stand_in`."""

    def __init__(
        self,
        fields: Mapping[str, Incoming],
        senders: Sequence[int],
        payloads: dict[int, Payload],
        stand_in: Message,
        vouched: bool,
    ) -> None:
        self._fields, self._payloads, self._stand_in = fields, payloads, stand_in
        self._taken: set[str] = set()
        self.whole, self.valid = len(payloads) == len(senders), [True] * len(senders)
        for field in fields.values():
            field.fill(payloads)
            self.whole = self.whole and (vouched or is_plainly_finite(field.matrix))
        if not self.whole:
            self.valid = [m in payloads and self._is_finite(i) for i, m in enumerate(senders)]

    def rows(self, name: str) -> Array:
        """A field's matrix. The caller may overwrite it: another call gives it afresh."""
        field = self._fields[name]
        if name in self._taken:
            field.fill(self._payloads)
        self._taken.add(name)
        if not self.whole:
            field.matrix[[not sound for sound in self.valid]] = self._stand_in[name]
        return field.matrix

    def _is_finite(self, index: int) -> bool:
        rows = (as_tensor(field.matrix)[index] for field in self._fields.values())
        return all(math.isfinite(row.sum()) or row.isfinite().all() for row in rows)


class Exchange:
    """One agent's messages, out and in."""

    def __init__(self, config: AgentConfig, model: Tensor, counters: Counters, connect: Connect) -> None:
        self._config, self._counters, attacker = config, counters, config.attacker
        self._slots, longer = (lay_out([*config.profile.fields, *more], model) for more in ([], [Field(BEFORE)]))
        self._size, self._hear_before = size_of(self._slots), {peer.id for peer in config.peers if peer.hears_before}
        heard = longer if attacker and attacker.hears_before else self._slots
        links = TransportConfig(
            *(config.run, config.id, config.seed, config.rounds, config.network, config.peers, config.phases),
            size=size_of(heard),
            device=str(model.device),
            trusting=attacker is not None,  # attackers hear only honest agents
            beats=attacker is None or Traits.of(ATTACKS.of(attacker.attack)).beats,
        )
        self.transport = connect(links, counters)
        host, most = self.transport.through_host, max(len(phase.sources) for phase in config.phases)
        self._outgoing = Outgoing(longer if self._hear_before else self._slots, model, host)
        self.sent = {name: self._outgoing.values[name] for name in self._slots}
        """A copy of the latest message."""
        # An attacker holds on to what it heard while other agents of its process take their turn.
        self._incoming = {
            name: Incoming(slot, most, model, host, None if attacker else name) for name, slot in heard.items()
        }
        self._enter(config.phases[0])

    def turn(self, k: int) -> AgentPhase:
        """Take up the links of round k."""
        if (phase := self._config.phases[self.transport.turn(k)]) is not self.phase:
            self._enter(phase)
        return phase

    def remember(self, model: Tensor) -> None:
        """The round starts from this model."""
        if self._hear_before:
            self._outgoing.pack({BEFORE: model})

    def broadcast(self, k: int, message: Message) -> None:
        """Send to every neighbour and tap."""
        self._pack(k, message)
        payload, counters = self._outgoing.payload, self._counters
        counters.bytes_sent += self._size * len(self.phase.weights)
        counters.tap_bytes_sent += self._size * len(self.phase.taps) + (len(payload) - self._size) * len(self._longer)
        self.transport.send(k, payload[: self._size], self._plain)
        if self._longer:
            self.transport.send(k, payload, self._longer)

    def send(self, k: int, message: Message | None, to: int) -> None:
        """Send to one neighbour: a message, or nothing."""
        if message is None:
            self.transport.skip(k, to, self._size)
        else:
            self._pack(k, message)
            self._counters.bytes_sent += self._size
            payload = self._outgoing.payload  # the next neighbour's message will take its place
            self.transport.send(
                k, memoryview(bytearray(payload)) if self.transport.through_host else payload.clone(), [to]
            )

    def receive(self, k: int, stand_in: Message) -> Delivery:
        """Wait for round k. The rows are in the order of the phase's sources."""
        payloads, sources = self.transport.receive(k), self.transport.sources
        delivery = Delivery(self._incoming, sources, payloads, stand_in, self.transport.is_vouched(k))
        if not delivery.whole:
            for sender, sound in zip(sources, delivery.valid, strict=True):
                if sender in payloads and not sound:
                    self._counters.reject(sender, "non-finite", k)
        return delivery

    def wire(self, to: int, field: str, others: Message) -> Wire:
        """The raw connection to one agent. Its frames hold a forged `field`, of any size, among the `others`."""
        return self.transport.wire(to, partial(self._raw_payload, field, others))

    def _raw_payload(self, field: str, others: Message, forged: Array) -> bytes:
        payload = b""
        for name, slot in self._slots.items():
            value = (
                as_tensor(forged if name == field else others[name])
                .detach()
                .to("cpu", slot.dtype)
                .flatten()
                .contiguous()
            )
            payload = payload.ljust(slot.span.start, b"\0") + value.view(torch.uint8).numpy().tobytes()
        return payload

    def _pack(self, k: int, message: Message) -> None:
        if message.keys() != self.sent.keys():
            raise PluginFailed(
                f"The algorithm sent the fields {sorted(message)}, but in its trial {sorted(self.sent)}. "
                "Send the same ones in every round."
            )
        self._outgoing.pack(message)
        self.transport.vouch(k, self._outgoing.is_finite)

    def _enter(self, phase: AgentPhase) -> None:
        self.phase, receivers = phase, self.transport.receivers
        self._plain = [m for m in receivers if m not in self._hear_before]
        self._longer = [m for m in receivers if m in self._hear_before]
        for field in self._incoming.values():
            field.place(phase.sources)
