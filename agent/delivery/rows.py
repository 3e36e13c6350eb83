"""The delivery among agents that share a process and keep in lock-step: a message is a row of a matrix."""

import math
from collections import defaultdict
from collections.abc import Collection, Iterator, Mapping, Sequence
from functools import partial
from typing import Any, NamedTuple

import numpy as np
from torch import Tensor

from agent.config import AgentConfig, AgentPhase
from agent.delivery.base import Arrived, Delivery, Heard, Receivers
from agent.delivery.copies import Copy
from agent.delivery.layout import BEFORE
from agent.delivery.matrices import Matrices
from agent.delivery.own_copies import EVERYONE, OwnCopies
from agent.transport.shaping import ShapedLink
from byzmesh.algorithms.messages import Message
from byzmesh.core import Array
from byzmesh.core.timing import RunClock
from byzmesh.runlog.records import Counters, count


class Letter(NamedTuple):
    """A message on one link."""

    row: int
    """Where it lies, or else why it lies nowhere."""
    size: int
    """The bytes that it would have on a wire."""


MISSED, LOST, NOT_FINITE = -1, -2, -3
"""Nothing was sent; a shaped link dropped it; its sender could not compress it."""
_NO_LETTER = Letter(MISSED, 0)


class RowDelivery(Delivery):
    """The first rows are the honest agents' messages, and under compression their public copies follow.

    The rows after those are dealt anew in each exchange, to forged messages and to whatever comes from elsewhere.
    """

    shares_rows = True

    def __init__(self, configs: Sequence[AgentConfig], model: Tensor, counters: Mapping[int, Counters]) -> None:
        super().__init__(configs, model)
        common = configs[0]
        self.clock = RunClock(common.network.duration or math.inf)
        self._configs, self._counters = {config.id: config for config in configs}, counters
        self._honest = [config.id for config in configs if config.attacker is None]
        self._own = OwnCopies(common, self.layout, model) if common.compression else None
        self._first_public = len(self._honest) if self._own else 0
        self._first_dealt = self._first_public + len(self._honest)
        self._has_before = any(
            each.hearing_before or (each.attacker and each.attacker.hears_before) for each in configs
        )
        self._matrices = Matrices(self._tap_layout if self._has_before else self.layout, model)
        self._used = self._checked = 0
        self._make_room(self._first_dealt + sum(max(len(phase.victims) for phase in each.phases) for each in configs))
        self._letters: defaultdict[int, dict[int, Letter]] = defaultdict(dict)
        """By receiver and sender."""
        self._faults: dict[int, str] = {}
        self._copy_in: dict[int, tuple[int, int]] = {}
        """By row that holds a public copy: its sender and its audience."""
        self._lossy = {config.id: _lossy_links(config) for config in configs}
        self._changing = [config for config in configs if len(config.phases) > 1 or config.network.sampling]
        self.phases = {}
        self._sources: dict[int, list[int]] = {}
        self._receivers: dict[int, Receivers] = {}
        for config in configs:
            self._enter(config, config.links(0))

    def turn(self, k: int) -> None:
        self.lags = {}
        for config in self._changing:
            if (phase := config.links(k)) is not self.phases[config.id]:
                self._enter(config, phase)

    def remember(self, places: slice, models: Array) -> None:
        if self._has_before:
            self._matrices.write(places, {BEFORE: models})

    def publish(self, k: int, places: slice, message: Message) -> None:
        self._matrices.write(places, message)
        for place in range(places.start, places.stop):
            n = self._honest[place]
            receivers, usual = self._receivers[n], self.layout.size
            if self._own:
                fields = self._matrices.row(place, self.layout.slots)
                usual = self._post_compressed(k, n, EVERYONE, fields, self._first_public + place, receivers.compressed)
            receivers.count_whole(self._counters[n], usual)
            self._post(k, n, Letter(place, self.layout.size), receivers.plain)
            if receivers.with_before:
                self._post(k, n, Letter(place, self._tap_layout.size), receivers.with_before)

    def deliver(self, k: int, forged: bool) -> Iterator[object]:
        if not forged:
            self._used, self._checked, self._faults = self._first_dealt, 0, {}
        self._trade(k, forged)
        if self._checked < self._used:  # once for each message, however many receive it
            news = self._matrices.row(slice(self._checked, self._used), self.layout.slots)
            self._faults |= {self._checked + row: reason for row, reason in self.layout.faults(news).items()}
            self._checked = self._used
        return iter(())

    def hear(self, k: int, attacker: int) -> Heard:
        rows = self._collect(k, attacker)
        places = {m: row for m, row in zip(self._sources[attacker], rows, strict=True) if row >= 0}
        return Heard(self._matrices.row(slice(self._checked)), places, missed=())

    def send(self, k: int, links: Sequence[tuple[int, int]], message: Message, silent: Collection[int]) -> None:
        first = self._deal(len(links))
        if not self._own and len(silent) < len(links):
            self._matrices.write(slice(first, self._used), message)
        for place, (attacker, victim) in enumerate(links):
            if place in silent:
                continue
            if self._own:
                fields = {name: rows[place, ...] for name, rows in message.items()}
                self._post_compressed(k, attacker, victim, fields, first + place, [victim])
            else:
                self._counters[attacker].bytes_sent += self.layout.size
                self._post(k, attacker, Letter(first + place, self.layout.size), [victim])

    def receive(self, k: int, agents: Sequence[int]) -> Arrived:
        rows = [self._collect(k, n) for n in agents]
        index = np.array(rows, np.int64)
        if not index.size or min(map(min, rows)) >= 0:
            return Arrived(partial(self._matrices.gathered, index), None)
        return Arrived(partial(self._matrices.gathered, index.clip(min=0)), index >= 0)

    def start_afresh(self, k: int, place: int, model: Tensor) -> None:
        if self._own:
            self._own.restart(k, self._honest[place], model)

    def state(self, agent: int) -> dict[str, Any]:
        """A receiver keeps no copies here: whenever a message arrives, its copy would be the sender's."""
        return {"copies": {"own": self._own.state(agent)}} if self._own else {}

    def restore(self, agent: int, state: dict[str, Any]) -> None:
        if self._own and "copies" in state:
            self._own.restore(agent, state["copies"]["own"])

    def _trade(self, k: int, forged: bool) -> None:
        """Hand over what is for agents of other processes, and take in what those have for these."""

    def _post(self, k: int, sender: int, letter: Letter, receivers: list[int]) -> None:
        letters = self._letters
        for m in receivers:
            letters[m][sender] = letter
        if self._lossy[sender]:
            for m in receivers:
                if self._loses(k, sender, m):
                    letters[m][sender] = Letter(LOST, 0)

    def _post_compressed(self, k: int, sender: int, audience: int, fields: Message, row: int, to: list[int]) -> int:
        """Move a public copy toward these fields, and put it in this row. Returns the size of a usual message."""
        assert self._own
        buffer, publisher = self._own.buffer, self._own.publisher(sender, audience)
        buffer.pack(fields)
        usual = publisher.advance(k, buffer.payload)
        for m in to:
            size = len(publisher.message(m, arrives=not self._loses(k, sender, m)))
            self._counters[sender].bytes_sent += size
            self._post(k, sender, Letter(row if publisher.has_moved else NOT_FINITE, size), [m])
        self._show_copy(row, publisher.copy)
        self._copy_in[row] = sender, audience
        return len(usual)

    def _show_copy(self, row: int, copy: Copy) -> None:
        assert self._own
        self._own.buffer.load(copy.data.data)
        self._matrices.write(row, self._own.buffer.values)

    def _loses(self, k: int, sender: int, receiver: int) -> bool:
        link = self._lossy[sender].get(receiver)
        return link is not None and link.loses(k)

    def _collect(self, k: int, n: int) -> list[int]:
        """The row of each source's message, or a negative number where there is none to use."""
        letters, counters = self._letters.pop(n, {}), self._counters[n]
        rows = []
        for m in self._sources[n]:
            row, size = letters.get(m, _NO_LETTER)
            counters.bytes_received += size
            if row < 0 or row in self._faults:
                self._count_failure(k, n, m, row)
                row = MISSED
            rows.append(row)
        if len(letters) < len(rows):
            self.lags[n] = [0 if m in letters else None for m in self._sources[n]]
        return rows

    def _count_failure(self, k: int, n: int, sender: int, row: int) -> None:
        counters = self._counters[n]
        if row == LOST:
            count(counters.lost, sender)
        elif row != MISSED:
            counters.reject(sender, "non-finite" if row == NOT_FINITE else self._faults[row], k)
        elif not self.clock.is_up():  # a round that is cut off is void
            count(counters.missed, sender)

    def _deal(self, rows: int) -> int:
        """The first of so many rows that are free in this exchange."""
        first = self._used
        self._used += rows
        if self._used > len(self._matrices):
            self._make_room(self._used)
        return first

    def _make_room(self, rows: int) -> None:
        self._matrices.grow(rows)
        self.sent = self._matrices.row(slice(len(self._honest)), self.layout.slots)
        self.public = self.sent | self._matrices.row(slice(self._first_public, self._first_dealt), self.compressed)

    def _enter(self, config: AgentConfig, phase: AgentPhase) -> None:
        self.phases[config.id] = phase
        self._sources[config.id] = phase.sources
        self._receivers[config.id] = Receivers(config, phase, self.layout.size, self._tap_layout.size)


def _lossy_links(config: AgentConfig) -> dict[int, ShapedLink]:
    """By receiver. Of a link's shape, only its loss counts here."""
    lossy = (peer for peer in config.peers if peer.shape and peer.shape.loss)
    return {peer.id: ShapedLink(peer.shape, config.seed, config.id, peer.id) for peer in lossy if peer.shape}
