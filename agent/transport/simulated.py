"""Between agents of one process, in virtual time: a message arrives when its link says, and nothing sleeps."""

import heapq
import itertools
import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field

from agent.transport.base import Payload, Transport
from agent.transport.config import TransportConfig
from agent.transport.failures import TimeoutPolicy
from agent.transport.mailbox import Mailbox
from byzmesh.core.timing import INSTANT, VirtualClock
from byzmesh.runlog.records import Counters

HEADER = 26
"""The bytes that ZeroMQ's frames add to a payload, near enough."""


@dataclass
class Parcel:
    """What is on its way. Without a `sender`, it only makes the receiver look at its mailbox."""

    receiver: int
    sender: int | None = None
    round: int = 0
    payload: Payload | None = None
    is_word: bool = False
    """It only says that the sender has passed that round."""
    withdrawn: bool = False


@dataclass
class Network:
    """All that is on its way between the agents of one process, in the order of arrival."""

    now: float = 0.0
    transports: dict[int, "SimulatedTransport"] = field(default_factory=dict)
    _parcels: list[tuple[float, int, Parcel]] = field(default_factory=list)
    _order: "itertools.count[int]" = field(default_factory=itertools.count)

    def post(self, arrival: float, parcel: Parcel) -> None:
        """Have it arrive at that time."""
        heapq.heappush(self._parcels, (arrival, next(self._order), parcel))

    def is_stuck(self) -> bool:
        """Whether nothing is on its way but the one parcel for each agent that tells of the end of the time."""
        duration = next(iter(self.transports.values())).clock.duration
        return self.now < duration - INSTANT and len(self._parcels) == len(self.transports) * (duration < math.inf)

    def advance(self) -> set[int]:
        """Go on to the next instant at which anything arrives, and return those who got it. Empty at the end."""
        receivers, until = set(), self._parcels[0][0] + INSTANT / 1000 if self._parcels else 0.0
        while self._parcels and self._parcels[0][0] <= until:
            self.now, _, parcel = heapq.heappop(self._parcels)
            self.transports[parcel.receiver].accept(parcel)
            receivers.add(parcel.receiver)
        return receivers


class SimulatedTransport(Transport):
    """No agent fails here, so none is ever given up."""

    clock_kind = VirtualClock

    def __init__(self, config: TransportConfig, counters: Counters, network: Network) -> None:
        super().__init__(config, counters)
        self._network, self._mailbox = network, Mailbox(config)
        self._lifetime = TimeoutPolicy.of(config, len(self.sources)).silent
        self._latest: dict[int, tuple[float, Parcel]] = {}
        self._short = self._round = 0
        network.transports[config.id] = self

    def open(self, k: int, rejoins: bool = False) -> None:
        """Whatever it waits for, the end of the run's time wakes it."""
        self._round = k
        if duration := self.config.network.duration:
            self._network.post(duration + 2 * INSTANT, Parcel(self.config.id))

    def pauses(self, k: int) -> Iterator[int]:
        """The engine lets the agent go on whenever anything reaches it."""
        self._await_round(k)
        yield k
        while not self._is_ready(k):
            yield k

    def _await_round(self, k: int) -> None:
        """The agent has sent round k, and looks at its mailbox as soon as its own step is over."""
        passed = (phase for phase in self.config.phases if self._round < phase.first < k) if k > self._round + 1 else ()
        behind = {m for phase in (self.config.phase(self._round), *passed) for m in phase.idle}
        for m in sorted(behind.difference(self.phase.idle, self.receivers)):  # it may have jumped past their rounds
            self.skip(k - 1, m)
        for m in set(self.phase.idle).difference(self.receivers):
            self.skip(k, m)
        self._round = k
        self._short = 0
        self._network.post(max(self.clock.now(), self._network.now), Parcel(self.config.id))

    def _is_ready(self, k: int) -> bool:
        """Whether the agent goes on with round k at the network's present time."""
        if self._network.now < self.clock.now():
            return False
        if self._network.now > self.clock.duration + INSTANT:
            return True
        if self._short > 0:
            return False
        awaited, self._short = self._mailbox.wait(k, self.phase)
        return not awaited

    def accept(self, parcel: Parcel) -> None:
        """It has arrived."""
        if parcel.sender is None or parcel.withdrawn:
            return
        self._short -= 1
        if parcel.is_word:
            self._mailbox.next_round[parcel.sender] = parcel.round + 1
        else:
            self._mailbox.put(parcel.sender, parcel.round, parcel.payload, self._network.now)

    def skip(self, k: int, to: int) -> None:
        """A word takes no time of its own."""
        self._post(self.clock.now(), Parcel(to, self.config.id, k, is_word=True))

    def is_over(self) -> bool:
        """For an attacker, also once it has heard all that there will be."""
        return super().is_over() or self._mailbox.is_deserted(self.phase)

    def catch_up(self, k: int) -> int:
        """As the real processes do."""
        return self._mailbox.catch_up(k, self.turn(k))

    def close(self) -> None:
        """Nobody is to wait for this agent any more, unless the end of the time comes first anyway."""
        if not self.clock.is_up():
            for peer in self.config.peers:
                self.skip(self.config.rounds - 1, peer.id)

    def _deliver(self, k: int, payload: Payload | None, receivers: Sequence[int]) -> None:
        now, copy = self.clock.now(), None if payload is None else memoryview(bytearray(payload))
        for m in receivers:
            arrival = now
            if (link := self.shaped.get(m)) and link.shape.takes_time:
                if link.make_room(now):
                    self._latest[m][1].withdrawn = not self._latest[m][1].is_word
                arrival = link.arrival(k, HEADER + len(copy or b""), now)
            self._post(arrival, Parcel(m, self.config.id, k, copy))

    def _post(self, arrival: float, parcel: Parcel) -> None:
        """A link never reorders."""
        arrival = max(arrival, self._network.now, self._latest.get(parcel.receiver, (0.0,))[0])
        self._latest[parcel.receiver] = arrival, parcel
        self._network.post(arrival, parcel)

    def _collect(self, k: int) -> dict[int, Payload | None]:
        self.clock.wait_until(self._network.now)
        letters = self._mailbox.take(k, self.phase, self._network.now - self._lifetime)
        if not self.config.network.policy.lock_step:
            self.origins = {m: letter.round for m, letter in letters.items()}
        return {m: letter.payload for m, letter in letters.items()}
