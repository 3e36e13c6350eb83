"""Rounds over ZeroMQ, among peers that may lie, stall or die."""

import math
import time
from collections.abc import Callable, Sequence

import zmq

from agent.transport import wire
from agent.transport.base import Payload, Transport
from agent.transport.config import PACE, Phase, Secrets, TransportConfig
from agent.transport.failures import FailureDetector, TimeoutPolicy, quorum
from agent.transport.mailbox import Mailbox
from agent.transport.shaping import IN_FLIGHT
from agent.transport.zeromq import auth, names
from agent.transport.zeromq.raw import RawWire, VictimWire
from agent.transport.zeromq.receiver import Receiver
from agent.transport.zeromq.sender import Connection, Sender
from attacks.context import Wire
from byzmesh.core import LOG, Array
from byzmesh.core.stopwatch import Stopwatch
from byzmesh.runlog.records import Counters

BEAT_SECONDS = 1.0
TICKS_PER_BEAT = 5


class ZmqTransport(Transport):
    """Waits for each source as long as the failure detector says, and never for a receiver."""

    def __init__(self, config: TransportConfig, counters: Counters, secrets: Secrets) -> None:
        super().__init__(config, counters)
        network, size = config.network, config.size
        beat = min(BEAT_SECONDS * network.slowdown, (network.round_timeout or math.inf) / 5)
        self._tick = beat / TICKS_PER_BEAT
        self._watch = Stopwatch(longest_tick=2 * self._tick)
        self._detector = FailureDetector(config.callers, TimeoutPolicy.of(config, len(self.sources)))
        self._waiting = self._had_gap = self._deserted = self._is_connected = False
        self._context: auth.Context = zmq.Context()
        self._context.max_sockets = 1023 + 2 * len(config.peers)
        self._context.linger = 0
        largest = 1 + wire.MAX_HEADER + max(size, config.opening) + wire.EXCESS
        self._socket = auth.listen(self._context, config, secrets, largest, counters)
        self._socket.rcvtimeo = max(1, int(1000 * self._tick))
        self._mailbox = Mailbox(config)
        self._receiver = self._make_receiver()
        self.requests = self._receiver.requests
        self._ever_heard, self._collected = config.sources, -1
        self._sender = Sender(self._connections(secrets), self._beat, beat if config.beats else None, network.slowdown)
        self._raw = RawWire(config, secrets, self._context, self._sender, counters)

    def open(self, k: int, rejoins: bool = False) -> None:
        """Connect, and wait for every source's greeting. Those that stay silent are given up."""
        self._first, self._waiting, self._had_gap = k, True, rejoins
        self._connect(k)
        self._receiver.openings.clear()
        # Peers greet only once, so one that rejoins cannot wait for everybody's greeting.
        limit = self._detector.timeouts.silent if rejoins else self.config.network.start_timeout
        needed = self.config.callers if self.config.trusting else self.config.sources
        began, peers = self._watch.resume(), {m: self._detector.peers[m] for m in needed}
        while not all(peer.has_spoken for peer in peers.values()) and self._watch.tick() - began < limit:
            self._receiver.read(k - 1)
        for source, peer in peers.items():
            peer.heard_at = self._watch.now
            if not peer.has_spoken:
                self._detector.give_up(source, "silent")
                self._had_gap = True
        network = self.config.network
        if not rejoins and (network.duration or not network.policy.lock_step):
            self._start_together(k, [m for m, peer in peers.items() if peer.has_spoken], began + limit)
        self._waiting, self._computing_since = False, time.monotonic()

    def send_opening(self, payload: Payload, receivers: Sequence[int]) -> None:
        """It waits until that is out, or the rounds of an agent that waits for nobody would push it off the queue."""
        self._connect(0)
        self._sender.insist(wire.encode(self.config.run, self.config.id, 0, wire.OPENING, payload), receivers)
        began, queues = self._watch.resume(), [self._sender.connections[m].queue for m in receivers]
        while any(queues) and self._watch.tick() - began < self.config.network.start_timeout:
            self._receiver.read(-1)

    def receive_opening(self, sender: int) -> Payload | None:
        self._connect(0)
        began, came = self._watch.resume(), self._receiver.openings[sender]
        while not came:
            if sender in self._mailbox.left or self._watch.tick() - began > self.config.network.start_timeout:
                return None
            self._receiver.read(-1)
        return came.popleft()

    def leave(self, k: int) -> None:
        """It goes on reading until that is out, since a peer that has just left itself takes nothing more."""
        self._connect(0)
        connections = self._sender.connections
        self._sender.insist(wire.encode(self.config.run, self.config.id, k, wire.LEFT), connections)
        began = self._watch.resume()
        while any(each.queue and self._watch.tick() - began < self._patience(m) for m, each in connections.items()):
            self._read_on(k)

    def is_gone(self, peer: int, k: int) -> bool:
        return self._mailbox.is_gone(peer, k)

    def is_over(self) -> bool:
        """In an open-ended run, an attacker goes on for as long as any of its sources does."""
        if self.config.network.open_ended and self.config.trusting:
            peers = self._detector.peers
            return all(peers[m].given_up or self.is_gone(m, self._collected) for m in self._ever_heard)
        return super().is_over()

    def went_on(self, k: int) -> bool:
        """In lock-step it has not if all agents were started again, from the same checkpoint."""
        return super().went_on(k) or self._detector.highest > k

    def skip(self, k: int, to: int) -> None:
        """A beat says that the round will not come."""
        self._sender.skip(k, to)

    def request(self, k: int, to: int, content: bytes) -> None:
        """If it does not get through, the next round's will."""
        self._sender.interject(wire.encode(self.config.run, self.config.id, k, wire.REQUEST, content), to)

    def catch_up(self, k: int) -> int:
        """Jump to the round that a quorum of the neighbours reports."""
        self.turn(k)
        # Nobody goes on without an honest agent that never stalled, so it believes no one who says so.
        if self._detector.highest <= k or not (self._had_gap or self.config.trusting):
            return k
        # A neighbour that does not wait for this agent may be ahead, as long as its messages still fit the queue.
        phase, network = self.config.phase(k), self.config.network
        waiting = set() if network.sampling else set(phase.audience)
        excused = dict.fromkeys(phase.weights.keys() - waiting, k + network.max_drift)
        reported = max(k, self._detector.reported_round(phase.weights, phase.tolerance, excused))
        if reported > k:
            LOG.info("Catching up from round %d to round %d.", k, reported)
        return reported

    def wire(self, to: int, pack: Callable[[Array], bytes]) -> Wire:
        """Raw access to the connection that this agent has anyway."""
        return VictimWire(self._raw, to, pack)

    def longest_wait(self) -> float:
        """As long as a neighbour may say that it waits for another."""
        return self._detector.timeouts.waiting

    def close(self) -> None:
        """Flush to the peers that are still alive, and still have a use for it."""
        self._socket.close()
        self._raw.close()
        self._sender.close(self._patience, self._detector.timeouts.silent)
        self._context.term()

    def _make_receiver(self) -> Receiver:
        return Receiver(self.config, self._socket, self._mailbox, self._detector, self._watch, self.counters)

    def _connect(self, k: int) -> None:
        if not self._is_connected:
            self._is_connected = True
            names.connect(self._sender, {peer.id: peer.address for peer in self.config.peers})
            self._sender.start(k)

    def _read_on(self, k: int) -> None:
        self._receiver.read(k)

    def _patience(self, receiver: int) -> float:
        if receiver in self._mailbox.left:
            return 0.0
        peer = self._detector.peers.get(receiver)
        return 0.0 if self.clock.is_up() or (peer and peer.given_up) else self._detector.timeouts.silent

    def _start_together(self, k: int, sources: list[int], until: float) -> None:
        """An agent's wave is one beyond the lowest of its sources'. So nobody gets to the last before all are there."""
        config, waves = self.config, self._receiver.waves
        wave, last = 0, config.network.max_drift
        told, told_at, is_quiet = None, 0.0, False
        while sources and wave < last and self._watch.tick() <= until:
            # A socket that is full or not yet connected drops a wave, so it is told again.
            if told != wave or is_quiet or self._watch.now - told_at > TICKS_PER_BEAT * self._tick:
                told, told_at = wave, self._watch.now
                for peer in config.peers:
                    self._sender.interject(wire.encode(config.run, config.id, wave, wire.READY), peer.id)
            is_quiet = not self._receiver.read(k - 1)
            wave = max(wave, 1 + min(waves.get(m, -1) for m in sources))
        # Nothing repeats the last, and an attacker's first message comes only after those of its victims.
        self._sender.insist(wire.encode(config.run, config.id, last, wire.READY), self._sender.connections)

    def _enter(self, phase: Phase) -> None:
        super()._enter(phase)
        self._unsent = {peer.id for peer in self.config.peers}.difference(self.receivers)

    def _deliver(self, k: int, payload: Payload | None, receivers: Sequence[int]) -> None:
        content = (wire.LOST, b"") if payload is None else (wire.MESSAGE, payload)
        self._sender.post(k, wire.encode(self.config.run, self.config.id, k, *content), receivers)

    def _collect(self, k: int) -> dict[int, Payload | None]:
        receiver = self._receiver
        self._begin_waiting(k)
        receiver.begin(k, self.sources, () if self.phase.listeners is None else self._pace(k))
        if self.config.trusting:
            self._await_a_neighbour(k)
        if not receiver.pending <= receiver.awaited:
            receiver.skim(k)
        began = self._watch.resume()
        while awaited := len(receiver.awaited):
            receiver.read(k)
            if len(receiver.awaited) >= awaited and self._watch.ticked(self._tick / 2):
                receiver.awaited -= self._expired(k, receiver.awaited, began)
        self._end_waiting()
        receiver.end()
        return {m: letter.payload for m, letter in self._mailbox.take(k, self.phase).items()}

    def _begin_waiting(self, k: int) -> None:
        self._collected = k
        worked = time.monotonic() - self._computing_since - self._raw.end_round()
        if not self.phase.away:
            self._detector.timeouts.computed(worked)
        self._waiting = True
        if self._unsent:
            self._sender.pass_over(k, self._unsent)
            for m in self._unsent.intersection(self.phase.idle):
                self._sender.skip(k, m, shaped=False)

    def _expired(self, k: int, awaited: set[int], began: float) -> set[int]:
        """Those of the `awaited` that are waited for no longer."""
        if self.clock.is_up():
            return set(awaited)
        believed = quorum(self.phase.tolerance, len(self.phase.weights))
        return self._detector.expire(awaited, began, self._watch.now, self._grace(k), believed)

    def _end_waiting(self) -> None:
        self._had_gap |= (now := time.monotonic()) - self._computing_since > self._detector.timeouts.silent / 2
        self._waiting, self._computing_since = False, now

    def _pace(self, k: int) -> set[int]:
        """Tell the neighbours that get no message that this agent is in round k. Returns those whose word it awaits.

        That bounds how far agents drift apart, though an honest agent never waits for one that only listens to it.
        """
        phase = self.config.phase(k)
        if k % PACE:
            return self.phase.pacers if phase.idle else set()
        for m in phase.neighbours.difference(self.receivers, phase.idle):
            self._sender.skip(k, m)
        return {*phase.idle, *(phase.neighbours if self.config.trusting else phase.weights)}.difference(self.sources)

    def _await_a_neighbour(self, k: int) -> None:
        """With nobody to wait for, this agent would use up its rounds while its neighbours are only paused."""
        neighbours, began = [self._detector.peers[m] for m in self.config.phase(k).weights], self._watch.resume()
        while neighbours and all(peer.given_up for peer in neighbours) and not self._deserted:
            self._receiver.read(k)
            self._deserted = self._watch.tick() - began > self.config.network.start_timeout or self.clock.is_up()

    def _grace(self, k: int) -> float:
        """The wait for an agent that starts late travels outwards, one neighbour per round."""
        network = self.config.network
        return network.start_timeout if k - self._first <= network.max_drift else 0.0

    def _connections(self, secrets: Secrets) -> dict[int, Connection]:
        network, lasting, connections = self.config.network, self.config.lasting, {}
        for peer in self.config.peers:
            secret = secrets.links[peer.id]
            socket = auth.dial(self._context, peer, self.config.id, secret, network.encrypt, network.slowdown)
            shaped = self.shaped[peer.id] if peer.shape and peer.shape.takes_time else None
            depth = 2 if peer.id in lasting else network.max_drift + 1
            if not network.policy.lock_step:
                depth = network.window + 2 + IN_FLIGHT * bool(shaped)
            connections[peer.id] = Connection(socket, depth, shaped)
        return connections

    def _beat(self, next_round: int) -> bytes | memoryview:
        return wire.encode(self.config.run, self.config.id, next_round, wire.WAITING if self._waiting else wire.BUSY)
