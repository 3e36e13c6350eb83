"""Messages of named fields, over a transport of bytes."""

from collections.abc import Callable
from functools import partial
from typing import Any, cast

import torch
from torch import Tensor

from agent.runtime.buffers import Incoming, Outgoing, is_plainly_finite, lay_out, size_of
from agent.runtime.config import AgentConfig, AgentPhase
from agent.runtime.copies import HEAD
from agent.transport.base import Payload, Transport
from agent.transport.config import TransportConfig
from attacks.context import Traits, Wire
from attacks.registry import ATTACKS
from byzmesh.algorithms.messages import Field, Message
from byzmesh.core import Array, PluginFailed, as_tensor
from byzmesh.runlog.records import Counters
from byzmesh.runlog.records.traces import Lags

BEFORE = "model\0before"
"""An extra field for the receivers that ask for it: the model at the start of the round. No user's has that name."""

Connect = Callable[[TransportConfig, Counters], Transport]


class Exchange:
    """One agent's messages, out and in."""

    gamma = 1.0
    """The share of the rule's pull that the agent follows."""
    _comes_checked = False
    """Every field of what `_payloads` gives is known to be finite."""

    def __init__(self, config: AgentConfig, model: Tensor, counters: Counters, connect: Connect) -> None:
        self._config, self._counters, attacker = config, counters, config.attacker
        self._slots, longer = (lay_out([*config.profile.fields, *more], model) for more in ([], [Field(BEFORE)]))
        self._size, self._hear_before = size_of(self._slots), {peer.id for peer in config.peers if peer.hears_before}
        self._compressed = {peer.id for peer in config.peers if peer.compressed}
        heard = longer if attacker and attacker.hears_before else self._slots
        self._hears_compressed = config.compression is not None and not (attacker and attacker.hears_whole)
        links = TransportConfig(
            *(config.run, config.id, config.seed, config.rounds, config.network, config.peers, config.phases),
            size=size_of(heard) + HEAD.size * self._hears_compressed,
            device=str(model.device),
            trusting=attacker is not None,  # attackers hear only honest agents
            beats=attacker is None or Traits.of(ATTACKS.of(attacker.attack)).beats,
            compressed=self._hears_compressed,
        )
        self.transport = connect(links, counters)
        host, sampling = self.transport.through_host, config.network.sampling
        most = max(
            len(each.tapped) + sampling.degree(len(each.weights)) if sampling else len(each.sources)
            for each in config.phases
        )
        self._outgoing = Outgoing(longer if self._hear_before else self._slots, model, host)
        self.sent = {name: self._outgoing.values[name] for name in self._slots}
        """A copy of the latest message."""
        self.public = self.sent
        """That message as the neighbours have it."""
        # An attacker holds on to what it heard while other agents of its process take their turn.
        self.incoming = Incoming(heard, most, model, host, private=attacker is not None)
        self.lags: Lags | None = None
        """Which messages the latest round used, as a trace has it."""
        self._first_used: dict[int, tuple[int, int]] = {}
        self._enter()

    def turn(self, k: int) -> AgentPhase:
        """Take up the links of round k."""
        if self.transport.turn(k) is not self.phase:
            self._enter()
        return self.phase

    def remember(self, model: Tensor) -> None:
        """The round starts from this model."""
        if self._hear_before:
            self._outgoing.pack({BEFORE: model})

    def broadcast(self, k: int, message: Message) -> None:
        """Send to every neighbour and tap."""
        self._pack(k, message)
        self._counters.bytes_sent += self._to_neighbours
        self._counters.tap_bytes_sent += self._to_taps
        for payload, receivers in self._deliveries:
            self.transport.send(k, payload, receivers)

    def send(self, k: int, message: Message | None, to: int) -> None:
        """Send to one neighbour: a message, or nothing."""
        if message is None:
            self.transport.skip(k, to, self._size)
        else:
            self._pack(k, message)
            self._send_packed(k, to)

    def receive(self, k: int, stand_in: Message) -> Incoming:
        """Wait for round k. The rows are in the order of the phase's sources."""
        payloads, doubted = self._payloads(k), self.transport.doubted
        checked = self._comes_checked or (doubted is not None and k not in doubted)
        self.incoming.load(payloads, stand_in, checked)
        self.lags = self._lags(k) if self.transport.origins or len(payloads) < len(self.ages) else None
        if not self.incoming.whole:
            for sender, reason in self.incoming.faults.items():
                self._counters.reject(sender, reason, k)
        return self.incoming

    def date(self, k: int) -> None:
        """Work out the `ages`. Whatever round a message claims, it grows older from the first in which it is used."""
        for row, m in enumerate(self.transport.sources):
            if (origin := self.transport.origins.get(m, -1)) != self._first_used.get(m, (-1,))[0] and origin >= 0:
                self._first_used[m] = origin, min(origin, k)
            self.ages[row] = k - self._first_used[m][1] if self.incoming.valid[row] else 0

    def start_afresh(self, k: int, model: Tensor) -> None:
        """After round k the agent goes on from a model that has nothing to do with what it last sent."""

    def wire(self, to: int, field: str, others: Callable[[str], Array]) -> Wire:
        """The raw connection to one agent. Its frames hold a forged `field`, of any size, among the `others`."""
        return self.transport.wire(to, partial(self._raw_payload, field, others))

    def state(self) -> dict[str, Any]:
        """What a checkpoint must hold."""
        return {}

    def restore(self, state: dict[str, Any]) -> None:
        """Take over what a checkpoint holds of `state()`."""

    def _payloads(self, k: int) -> dict[int, Payload]:
        return self.transport.receive(k)

    def _lags(self, k: int) -> Lags | None:
        """A message that a shaped link lost counts as having come: the seed tells of that loss."""
        origins, missed = self.transport.origins, self.transport.missed
        lags = [None if m in missed else k - origins.get(m, k) for m in self.transport.sources]
        return None if all(lag == 0 for lag in lags) else lags

    def _send_packed(self, k: int, to: int) -> None:
        self._counters.bytes_sent += self._size
        payload = self._outgoing.payload  # the next neighbour's message will take its place
        self.transport.send(k, memoryview(bytearray(payload)) if self.transport.through_host else payload.clone(), [to])

    def _raw_payload(self, field: str, others: Callable[[str], Array], forged: Array) -> bytes:
        payload = b""
        for name, slot in self._slots.items():
            value = as_tensor(forged if name == field else others(name)).detach().to("cpu", slot.dtype).ravel()
            payload = payload.ljust(slot.span.start, b"\0") + value.view(torch.uint8).numpy().tobytes()
        return payload

    def _pack(self, k: int, message: Message) -> None:
        if message.keys() != self.sent.keys():
            found = f"The algorithm sent the fields {sorted(message)}, but in its trial {sorted(self.sent)}."
            raise PluginFailed(f"{found} Send the same ones in every round.")
        self._outgoing.pack(message)
        if self.transport.doubted is not None and not all(map(is_plainly_finite, self.sent.values())):
            self.transport.doubted.add(k)  # one check here saves one for every receiver

    def _enter(self) -> None:
        self.phase, payload = cast(AgentPhase, self.transport.phase), self._outgoing.payload
        self.out_degree = len(self.phase.audience)
        whole = [m for m in self.transport.receivers if m not in self._compressed]
        longer = [m for m in whole if m in self._hear_before]
        self._deliveries = [(payload[: self._size], [m for m in whole if m not in longer])]
        self._deliveries += [(payload, longer)] if longer else []
        self._to_neighbours = self._size * self.out_degree
        self._to_taps = self._size * len(self.phase.taps) + (len(payload) - self._size) * len(longer)
        self.incoming.place(self.transport.sources)
        self.ages = [0] * len(self.transport.sources)
