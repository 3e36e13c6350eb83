"""A link delivery that sends steps of public copies in place of values. Koloskova, Stich and Jaggi, 2019."""

from collections.abc import Callable, Mapping, Sequence
from typing import Any

from torch import Tensor

from agent.config import AgentConfig
from agent.delivery.copies import HEAD, WHOLE, Behind, Copy, Publisher
from agent.delivery.links import LinkDelivery, MakeTransport
from agent.delivery.own_copies import EVERYONE, OwnCopies
from agent.transport.base import Payload
from agent.transport.wire import Refused
from byzmesh.algorithms.messages import Message
from byzmesh.core import Array
from byzmesh.runlog.records import Counters, count
from byzmesh.runlog.records.traces import Lags


class CompressedLinkDelivery(LinkDelivery):
    """Keeps a copy for each source, and asks for a repair when a message does not fit that."""

    def __init__(self, config: AgentConfig, model: Tensor, counters: Counters, make_transport: MakeTransport) -> None:
        super().__init__(config, model, counters, make_transport)
        self.start_from(model)
        self._copies: dict[int, Copy] = {}
        self._useless: set[int] = set()

    def start_from(self, model: Tensor) -> None:
        self._own = OwnCopies(self._config, self.layout, model)
        self.public = self.sent | {name: self._own.buffer.values[name][None] for name in self.compressed}
        self._format = self._own.format_of(self._config.id)

    def publish(self, k: int, places: slice, message: Message) -> None:
        self._outgoing.pack(message)
        publisher = self._own.publisher(self._config.id, EVERYONE)
        usual = self._publish(k, publisher, self._receivers.compressed)
        self._own.buffer.load(publisher.copy.data.data)
        self._send_whole(k, usual)

    def start_afresh(self, k: int, place: int, model: Tensor) -> None:
        self._own.restart(k, self._config.id, model)

    def state(self, agent: int) -> dict[str, Any]:
        """Its own copies, and those of its sources."""
        theirs = {m: tuple(copy) for m, copy in self._copies.items()}
        return {"copies": {"own": self._own.state(agent), "theirs": theirs}}

    def restore(self, agent: int, state: dict[str, Any]) -> None:
        """Without a checkpoint, all copies are the first."""
        if copies := state.get("copies"):
            self._copies = {m: Copy(*copy) for m, copy in copies["theirs"].items()}
            self._own.restore(agent, copies["own"])

    def _send_packed(self, k: int, victim: int) -> None:
        self._publish(k, self._own.publisher(self._config.id, victim), [victim])

    def _publish(self, k: int, publisher: Publisher, receivers: list[int]) -> int:
        """Returns the size of a message that repairs nothing."""
        transport = self.transport
        usual = publisher.advance(k, self._outgoing.payload[: self.layout.size])
        alike: dict[int, tuple[memoryview, list[int]]] = {}
        for m in receivers:
            if m in transport.requests:
                publisher.grant(m, *transport.requests.pop(m), k)
            message = publisher.message(m, arrives=not transport.loses(k, m), whole=transport.sends_whole)
            alike.setdefault(id(message), (message, []))[1].append(m)
        for message, some in alike.values():
            self._counters.bytes_sent += len(message) * len(some)
            transport.send(k, message, some)
        return len(usual)

    def _payloads(self, k: int) -> dict[int, Payload]:
        messages = super()._payloads(k)
        if not self._hears_compressed:
            return messages
        payloads: dict[int, Payload] = {}
        for m, message in messages.items():
            copy = self._copies.get(m, self._format.first)
            try:
                self._copies[m] = self._format.apply(copy, message, m, k)
            except Refused as refusal:
                self._counters.reject(m, refusal.args[0], k)
            except Behind:
                count(self._counters.missed, m)
                self.transport.request(k, m, HEAD.pack(*copy.version))
            else:
                payloads[m] = self._copies[m].data.data
        self._useless = messages.keys() - payloads.keys()
        return payloads

    def _lags(self, k: int) -> Lags | None:
        """Whether a message fits the copy depends on when a request for a repair got through."""
        lags, sources = super()._lags(k), self.transport.sources
        if not self._useless:
            return lags
        lags = lags or [0] * len(sources)
        return [False if m in self._useless else lag for m, lag in zip(sources, lags, strict=True)]

    def _raw_payload(self, field: str, others: Callable[[str], Array], forged: Array) -> bytes:
        return HEAD.pack(WHOLE, 0) + super()._raw_payload(field, others, forged)


def over_links(
    make_transport: MakeTransport, configs: Sequence[AgentConfig], model: Tensor, counters: Mapping[int, Counters]
) -> LinkDelivery:
    """The kind of link delivery that one agent's run calls for."""
    (config,) = configs
    kind = CompressedLinkDelivery if config.compression else LinkDelivery
    return kind(config, model, counters[config.id], make_transport)
