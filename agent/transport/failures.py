"""Whom to wait for, and for how long. docs/reference/faults.md gives the reasons."""

import math
import time
from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from typing import Literal

from agent.transport.config import TransportConfig
from byzmesh.core import LOG
from byzmesh.core.stopwatch import Clock

LEAST_SECONDS = 5.0
OWN_ROUNDS = 10
BYTES_PER_SECOND = 10e6
BUSY_FACTOR = 4
WAITING_FACTOR = 5
TRUSTING_SECONDS = 3600.0
SCRIPT_SILENT_SECONDS = 30.0
"""A call that holds Python's lock also holds the beats back."""
SCRIPT_BUSY_SECONDS = 86_400.0


def quorum(b: int, degree: int) -> int:
    """How many neighbours must agree to be believed: more than b, and never one peer's word among many."""
    return min(max(b, 1) + 1, degree)


class TimeoutPolicy:
    """How long a neighbour may be silent, be busy, or say that it waits for someone else."""

    def __init__(
        self,
        fixed: float | None,
        transit: float,
        bytes_per_round: int,
        trusting: bool = False,
        slowdown: float = 1.0,
        open_ended: bool = False,
    ) -> None:
        """A `trusting` agent knows that its sources are honest, so it lets them take their time."""
        self._fixed, self._trusting, self._open_ended = fixed, trusting, open_ended
        least = SCRIPT_SILENT_SECONDS if open_ended else LEAST_SECONDS
        self._least = least * slowdown + 2 * transit + bytes_per_round / BYTES_PER_SECOND
        self._own = 0.0

    @classmethod
    def of(cls, config: TransportConfig, sources: int) -> "TimeoutPolicy":
        """For an agent that hears so many. It knows how long shaped links and `--compute` hold a message back."""
        network = config.network
        transit = max((shape.longest(config.size) for shape in network.shapes), default=0.0) + network.slowest_step
        size = config.size * sources
        return cls(network.round_timeout, transit, size, config.trusting, network.slowdown, network.open_ended)

    def computed(self, seconds: float) -> None:
        """Learn from the agent's own work alone. No peer can stretch that, as it could a whole round."""
        self._own = max(seconds, 0.9 * self._own)

    @property
    def silent(self) -> float:
        """Seconds without any sign of life."""
        return self._fixed or max(self._least, OWN_ROUNDS * self._own)

    @property
    def busy(self) -> float:
        """Seconds of beats that say that the peer computes."""
        if self._open_ended and not self._fixed:
            return SCRIPT_BUSY_SECONDS
        return TRUSTING_SECONDS if self._trusting else self._fixed or BUSY_FACTOR * self.silent

    @property
    def waiting(self) -> float:
        """Seconds of beats that say that the peer waits for another."""
        return WAITING_FACTOR * self.busy


@dataclass
class PeerState:
    """What is known of one source."""

    next_round: int = -1
    """The first round that it has not sent yet, by its latest word; −1 before any."""
    reported: int = -1
    """The round that it last claimed to have sent, out of turn."""
    heard_at: float = 0.0
    waiting_at: float = -1.0
    given_up: Literal["silent", "slow", None] = None
    strikes: int = 0
    barred_until: float = 0.0
    trailing: int = -1
    """The highest round that it has sent from behind, since it was last on time."""
    gained_at: float = -math.inf

    @property
    def has_spoken(self) -> bool:
        """Whether anything valid has come from it."""
        return max(self.next_round, self.reported) >= 0


class FailureDetector:
    """Decides whom to wait for. Times named `now` and `began` are a Stopwatch's."""

    def __init__(self, sources: Iterable[int], timeouts: TimeoutPolicy, clock: Clock = time.monotonic) -> None:
        self.peers = {source: PeerState() for source in sources}
        self.timeouts = timeouts
        self.highest = -1
        """The highest round that any peer has claimed to have sent out of turn."""
        self._clock = clock

    def awaited(self, sources: Iterable[int], k: int) -> set[int]:
        """Links keep their order, so a peer that has spoken of a later round will not send this one."""
        return {m for m in sources if (peer := self.peers[m]).given_up is None and peer.next_round <= k}

    def on_time(self, source: int, k: int, now: float) -> None:
        """Its message for round k came while that could still be used."""
        peer = self.peers[source]
        peer.next_round, peer.trailing, peer.heard_at = k + 1, k, now
        peer.given_up, peer.strikes = None, 0

    def out_of_time(self, source: int, k: int, now: float, behind: bool = False) -> None:
        """A model for another round shows that a peer is trying to rejoin. Only progress is a sign of life."""
        peer = self.peers[source]
        if k == peer.reported + 1:
            peer.heard_at = peer.waiting_at = now
        if behind and k > peer.trailing:
            peer.trailing, peer.gained_at = k, now
        self._report(peer, k)
        self._readmit(peer, now)

    def beat(self, source: int, next_round: int, waiting: bool, now: float) -> None:
        """It says that it is alive, and which round it will send next."""
        peer = self.peers[source]
        peer.next_round, peer.heard_at = next_round, now
        self._report(peer, next_round - 1)
        if waiting:
            peer.waiting_at = now
        if peer.given_up == "silent":
            self._readmit(peer, now)

    def leave(self, source: int, rounds: int) -> None:
        """It will send none of the run's `rounds` any more. That says nothing of how far the others are."""
        peer = self.peers[source]
        peer.next_round, peer.reported = rounds, -1

    def expire(self, awaited: Iterable[int], began: float, now: float, grace: float = 0.0, quorum: int = 2) -> set[int]:
        """Give up those who are out of time. `grace` is more time for those who wait for others.

        While a `quorum` of peers gains on this agent from behind, it is the one that ran ahead, and it waits for them.
        """
        gone = set()
        gaining = {m for m, peer in self.peers.items() if now - peer.gained_at <= self.timeouts.silent}
        for source in set(awaited) - gaining if len(gaining) >= quorum else awaited:
            peer = self.peers[source]
            busy = now - max(began, peer.waiting_at)
            if now - peer.heard_at > self.timeouts.silent:
                self.give_up(source, "silent")
            elif busy > self.timeouts.busy or now - began > self.timeouts.waiting + grace:
                self.give_up(source, "slow")
            else:
                continue
            gone.add(source)
        return gone

    def give_up(self, source: int, why: Literal["silent", "slow"]) -> None:
        """Each time in a row, the peer stays out twice as long before anyone waits for it again."""
        peer = self.peers[source]
        LOG.info("No longer waiting for agent %d: it is %s.", source, why)
        peer.given_up = why
        peer.barred_until = self._clock() + (2 ** min(peer.strikes, 20) - 1) * self.timeouts.silent
        peer.strikes += 1

    def reported_round(self, neighbours: Iterable[int], b: int, excused: Mapping[int, int] | None = None) -> int:
        """The highest round that a quorum of neighbours has sent. A neighbour counts only past its `excused` round."""
        rounds = ((self.peers[m].reported, (excused or {}).get(m, -1)) for m in neighbours)
        sent = sorted((k if k > limit else -1 for k, limit in rounds), reverse=True)
        return sent[quorum(b, len(sent)) - 1] if sent else -1

    def _report(self, peer: PeerState, k: int) -> None:
        peer.reported, self.highest = k, max(self.highest, k)

    def _readmit(self, peer: PeerState, now: float) -> None:
        if peer.given_up and self._clock() >= peer.barred_until:
            peer.given_up, peer.heard_at = None, now
