"""An exchange that sends steps of public copies in place of values. Koloskova, Stich and Jaggi, 2019."""

from collections import defaultdict
from collections.abc import Callable
from typing import Any

from torch import Tensor

from agent.runtime.buffers import Outgoing
from agent.runtime.config import AgentConfig
from agent.runtime.copies import HEAD, WHOLE, Behind, Copy, CopyFormat, Publisher
from agent.runtime.exchange import Connect, Exchange
from agent.transport.base import Payload
from agent.transport.wire import Refused
from byzmesh.algorithms.messages import Message
from byzmesh.compressors.registry import COMPRESSORS
from byzmesh.core import Array
from byzmesh.runlog.records import Counters, count
from byzmesh.runlog.records.traces import Lags

EVERYONE = -1


class CompressedExchange(Exchange):
    """An honest agent has one copy for all its neighbours, and an attacker one for each victim."""

    def __init__(self, config: AgentConfig, model: Tensor, counters: Counters, connect: Connect) -> None:
        """`model` is the common starting model."""
        super().__init__(config, model, counters, connect)
        assert config.compression is not None
        self.gamma, self._own = config.compression.gamma, Outgoing(self._slots, model, self.transport.through_host)
        self._pack_model(model)
        fields = [field.name for field in config.profile.fields if field.is_compressible]
        self.public = self.sent | {name: self._own.values[name] for name in fields}
        codec, spans = (
            COMPRESSORS.bind(config.compression.compressor)(len(model)),
            {config.profile.stream_of(field): self._slots[field].span for field in fields},
        )
        self._format = CopyFormat(codec, spans, self.transport.on_host(self._own.payload), config.seed)
        self._publishers = defaultdict[int, Publisher](lambda: Publisher(self._format, config.id))
        self._comes_checked = self._hears_compressed and len(fields) == len(self._slots)
        self._copies: dict[int, Copy] = {}
        self._useless = set[int]()

    def broadcast(self, k: int, message: Message) -> None:
        """Those that get the whole value are taps. As neighbours they count for no more bytes than any other."""
        self._pack(k, message)
        receivers = [m for m in self.transport.receivers if m in self._compressed]
        size, others = self._publish(k, EVERYONE, receivers), self.out_degree - len(receivers)
        self._own.load(self.transport.payload_of(self._publishers[EVERYONE].copy.data.data))
        self._counters.bytes_sent += size * others
        self._counters.tap_bytes_sent += self._to_taps + max(0, self._size - size) * others
        for payload, whole in self._deliveries:
            self.transport.send(k, payload, whole)

    def start_afresh(self, k: int, model: Tensor) -> None:
        """Small steps would take long to bring the copy there, so the next message holds it whole."""
        for value in self._own.values.values():
            value[...] = 0
        self._pack_model(model)
        self._publishers[EVERYONE].restart(k, self.transport.on_host(self._own.payload))

    def state(self) -> dict[str, Any]:
        """Its own copies, and those of its neighbours."""
        own = {key: publisher.state() for key, publisher in self._publishers.items()}
        return {"copies": {"own": own, "theirs": {m: tuple(copy) for m, copy in self._copies.items()}}}

    def restore(self, state: dict[str, Any]) -> None:
        """Without a checkpoint, all copies are the first."""
        if copies := state.get("copies"):
            self._copies = {m: Copy(*copy) for m, copy in copies["theirs"].items()}
            for key, each in copies["own"].items():
                self._publishers[key].restore(each)

    def _pack_model(self, model: Tensor) -> None:
        if (field := self._config.profile.model) in self._slots:
            self._own.pack({field: model})

    def _send_packed(self, k: int, to: int) -> None:
        self._publish(k, to, [to])

    def _publish(self, k: int, key: int, receivers: list[int]) -> int:
        """Returns the size of a message that repairs nothing."""
        publisher, transport = self._publishers[key], self.transport
        usual = publisher.advance(k, transport.on_host(self._outgoing.payload)[: self._size])
        alike: dict[int, tuple[memoryview, list[int]]] = {}
        for m in receivers:
            if m in transport.requests:
                publisher.grant(m, *transport.requests.pop(m), k)
            message = publisher.message(m, arrives=not transport.loses(k, m), whole=transport.sends_whole)
            alike.setdefault(id(message), (message, []))[1].append(m)
        for message, some in alike.values():
            self._counters.bytes_sent += len(message) * len(some)
            transport.send(k, transport.payload_of(message), some)
        return len(usual)

    def _payloads(self, k: int) -> dict[int, Payload]:
        transport, messages, payloads = self.transport, super()._payloads(k), {}
        self._useless.clear()
        if not self._hears_compressed:
            return messages
        for m, message in messages.items():
            copy = self._copies.get(m, self._format.first)
            try:
                self._copies[m] = copy = self._format.apply(copy, transport.on_host(message), m, k)
            except Refused as refusal:
                self._counters.reject(m, refusal.args[0], k)
            except Behind:
                count(self._counters.missed, m)
                transport.request(k, m, HEAD.pack(*copy.version))
            else:
                payloads[m] = transport.payload_of(copy.data.data)
        self._useless = messages.keys() - payloads.keys()
        return payloads

    def _lags(self, k: int) -> Lags | None:
        """Whether a message fits the copy depends on when a request for a repair got through."""
        lags, sources = super()._lags(k), self.transport.sources
        if not self._useless:
            return lags
        return [False if m in self._useless else lags[row] if lags else 0 for row, m in enumerate(sources)]

    def _raw_payload(self, field: str, others: Callable[[str], Array], forged: Array) -> bytes:
        return HEAD.pack(WHOLE, 0) + super()._raw_payload(field, others, forged)


def exchange_for(config: AgentConfig, model: Tensor, counters: Counters, connect: Connect) -> Exchange:
    """The kind that the run calls for."""
    return (CompressedExchange if config.compression else Exchange)(config, model, counters, connect)
