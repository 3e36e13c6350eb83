"""The interface of every transport, and the part of the contract that they share."""

import time
from abc import ABC, abstractmethod
from collections.abc import Callable, Sequence
from typing import Any, TypeAlias

from agent.transport.config import TransportConfig
from agent.transport.shaping import ShapedLink
from attacks.context import Wire
from byzmesh.core import Array
from byzmesh.runlog.records import Counters, count

Payload: TypeAlias = Any
"""A message's bytes: a memoryview, or a tensor of bytes where they do not go `through_host`."""


class Transport(ABC):
    """Moves one agent's bytes, round by round. What they mean, and what stands in for missing ones, is not its affair.

    A subclass's third argument is what its engine provides: secrets, a store to meet in, or a hub.
    """

    through_host = True
    """Whether payloads lie in the host's memory, even if the agent computes on a GPU."""
    doubted: set[int] | None = None
    """Where senders can be believed: the rounds in which one of them found that its message needs a check."""

    def __init__(self, config: TransportConfig, counters: Counters) -> None:
        self.config, self.counters = config, counters
        self.shaped = {to.id: ShapedLink(to.shape, config.seed, config.id, to.id) for to in config.peers if to.shape}
        self.missed = set[int]()
        """The sources from which nothing came for the latest round."""
        self._enter(0)

    def turn(self, k: int) -> int:
        """Take up the links of round k. Returns the index of its phase."""
        if len(self.config.phases) > 1 and (index := self.config.phase(k)) != self._index:
            self._enter(index)
        return self._index

    def open(self, k: int, rejoins: bool = False) -> None:  # noqa: B027
        """Meet the neighbours, within the start timeout. Round k comes first."""

    def send(self, k: int, payload: Payload, receivers: Sequence[int]) -> None:
        """Never blocks. The caller leaves `payload` as it is until it sends a later round."""
        if self.shaped and (lost := [m for m in receivers if m in self.shaped and self.shaped[m].loses(k)]):
            self._deliver(k, None, lost)
            receivers = [m for m in receivers if m not in lost]
        if receivers:
            self._deliver(k, payload, receivers)

    def skip(self, k: int, to: int, size: int) -> None:  # noqa: B027
        """Send nothing in round k to an agent that expects `size` bytes."""

    def receive(self, k: int) -> dict[int, Payload]:
        """Wait for round k, and return what came, by sender. It stays valid until the next call."""
        counters, start = self.counters, time.perf_counter()
        payloads = self._collect(k)
        counters.wait_seconds += time.perf_counter() - start
        self.missed = set() if len(payloads) == len(self.sources) else set(self.sources).difference(payloads)
        for sender in self.missed:
            count(counters.missed, sender)
        for sender in [m for m in payloads if payloads[m] is None]:
            count(counters.lost, sender)
            del payloads[sender]
        counters.bytes_received += self.config.size * len(payloads)
        return payloads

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

    def _enter(self, index: int) -> None:
        self._index, self.phase = index, self.config.phases[index]
        self.sources, self.receivers = self.phase.sources, [*self.phase.weights, *self.phase.taps]
