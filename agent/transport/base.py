"""The interface of every transport, and the part of the contract that they share."""

import math
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator, Sequence
from typing import TypeAlias

from agent.transport.config import Phase, TransportConfig
from agent.transport.shaping import Shape, ShapedLink, ThinningLink
from attacks.context import Wire
from byzmesh.core import Array
from byzmesh.core.timing import RunClock
from byzmesh.runlog.records import Counters, count

Payload: TypeAlias = memoryview
"""A message's bytes."""


class Transport(ABC):
    """Moves one agent's bytes, round by round. What they mean, and what stands in for missing ones, is not its affair.

    A subclass's third argument is what its engine provides: secrets, or the network of a simulation or a replay.
    """

    sends_whole = False
    """Under compression, no message may build on an earlier one."""
    clock_kind = RunClock

    def __init__(self, config: TransportConfig, counters: Counters) -> None:
        self.config, self.counters = config, counters
        self.clock = self.clock_kind(config.network.duration or math.inf)
        self.shaped = {to.id: self._link(to.shape, to.id) for to in config.peers if to.shape}
        self.origins: dict[int, int] = {}
        """Outside lock-step, by source: the round of the message that the latest `receive` gave."""
        self.missed = set[int]()
        """The sources from which nothing came for the latest round."""
        self.gone = set[int]()
        """Those of them that had left the run by then. That is no miss."""
        self.requests: dict[int, tuple[int, bytes]] = {}
        """By receiver: the round and the content of its latest `request`, until the caller takes it out."""
        self._changes, self._turn = len(config.phases) > 1 or config.network.sampling is not None, 0
        self._enter(config.links(0))

    def turn(self, k: int) -> Phase:
        """Take up the links of round k. The result is the same object for as long as they stay."""
        if self._changes and k != self._turn:
            self._turn, phase = k, self.config.links(k)
            if phase is not self.phase:
                self._enter(phase)
        return self.phase

    def open(self, k: int, rejoins: bool = False) -> None:  # noqa: B027
        """Meet the neighbours, within the start timeout. Round k comes first."""

    def send_opening(self, payload: Payload, receivers: Sequence[int]) -> None:
        """Before `open`: send a message of any size. Those to one receiver keep their order."""
        raise NotImplementedError

    def receive_opening(self, sender: int) -> Payload | None:
        """The next such message. None if that agent has left, or does not send it within the start timeout."""
        raise NotImplementedError

    def leave(self, k: int) -> None:
        """Before `close`: tell all peers that this agent sends nothing from round k on."""
        raise NotImplementedError

    def is_gone(self, peer: int, k: int) -> bool:
        """Whether that agent has said that it has no part in round k."""
        return False

    def went_on(self, k: int) -> bool:
        """For an agent that is started again at round k: whether the run has gone on without it."""
        return not self.config.network.policy.lock_step

    def send(self, k: int, payload: Payload, receivers: Sequence[int]) -> None:
        """Never blocks. The caller leaves `payload` as it is until it sends a later round."""
        if self.shaped and (lost := [m for m in receivers if self.loses(k, m)]):
            self._deliver(k, None, lost)
            receivers = [m for m in receivers if m not in lost]
        if receivers:
            self._deliver(k, payload, receivers)

    def loses(self, k: int, to: int) -> bool:
        """Whether a shaped link drops round k's message to that agent."""
        return to in self.shaped and self.shaped[to].loses(k)

    def request(self, k: int, to: int, content: bytes) -> None:  # noqa: B027
        """Tell a source that its message of round k was of no use. Only a fault makes that needed."""

    def skip(self, k: int, to: int) -> None:  # noqa: B027
        """Send an agent nothing in round k."""

    def pauses(self, k: int) -> Iterator[object]:
        """Where the peers share this process: yields, so that they get their turn, until round k can be received."""
        return iter(())

    def receive(self, k: int) -> dict[int, Payload]:
        """Wait for round k, and return what came, by sender. It stays valid until the next call."""
        counters, start = self.counters, self.clock.now()
        came = self._collect(k)
        counters.wait_seconds += self.clock.now() - start
        self.missed = set() if len(came) == len(self.sources) else set(self.sources).difference(came)
        self.gone = set()
        if self.missed and not self.clock.is_up():  # a round that is cut off is void
            self.gone = {m for m in self.missed if self.is_gone(m, k)}
            for sender in self.missed - self.gone:
                count(counters.missed, sender)
        payloads = {}
        for sender, payload in came.items():
            if payload is None:
                count(counters.lost, sender)
            else:
                payloads[sender] = payload
        counters.bytes_received += sum(map(len, payloads.values()))
        return payloads

    def is_over(self) -> bool:
        """Asked before each round: whether the run's time is up, or nobody is left to play with."""
        return self.config.network.duration is not None and self.clock.is_up()

    def catch_up(self, k: int) -> int:
        """The round to do next: k, unless the neighbours have gone on without this agent."""
        return k

    def wire(self, to: int, pack: Callable[[Array], bytes]) -> Wire:
        """The raw connection to one agent. `pack` makes the payload of a forged value."""
        raise ValueError(f"--transport {self.config.network.transport} cannot carry protocol faults; use zmq")

    def longest_wait(self) -> float:
        """The most seconds that one round may wait."""
        return 0.0

    def close(self) -> None:  # noqa: B027
        """Let the last messages out, within a bound."""

    @abstractmethod
    def _deliver(self, k: int, payload: Payload | None, receivers: Sequence[int]) -> None:
        """Send the payload, or for None the news that it was lost."""

    @abstractmethod
    def _collect(self, k: int) -> dict[int, Payload | None]:
        """Round k's payloads by sender, with None for those that a shaped link lost."""

    def _link(self, shape: Shape, to: int) -> ShapedLink:
        network, ends = self.config.network, (shape, self.config.seed, self.config.id, to)
        return ShapedLink(*ends) if network.policy.lock_step else ThinningLink(*ends, network.window)

    def _enter(self, phase: Phase) -> None:
        self.phase, self.sources, self.receivers = phase, phase.sources, phase.receivers
