"""Rounds over ZeroMQ, among peers that may lie, stall or die."""

from __future__ import annotations

import math
import time
from collections.abc import Sequence
from contextlib import suppress

import zmq
from torch import Tensor

from agent.bundle import Bundle, Phase, Secrets
from agent.catalogue import ATTACKS
from agent.transport import wire
from agent.transport.links import Links, Vector
from agent.transport.roster import Patience, Roster, Stopwatch, quorum
from agent.transport.wire import Headers
from agent.transport.zeromq import gate, names
from agent.transport.zeromq.outbox import NOBLOCK, Line, Outbox
from agent.transport.zeromq.raw import RawWire
from attacks.context import Traits, Wire

BEAT_SECONDS = 1.0


class ZmqLinks(Links):
    def __init__(self, bundle: Bundle, model: Tensor, secrets: Secrets) -> None:
        super().__init__(bundle, model)
        network = bundle.network
        beat = min(BEAT_SECONDS * network.slack, (network.round_timeout or math.inf) / 5)
        self._tick = beat / 5
        self._watch = Stopwatch(longest_tick=2 * self._tick)
        transit = max((shape.longest(self.size) for shape in network.shapes), default=0.0)
        patience = Patience(
            network.round_timeout, transit, self.size * len(self.sources), bundle.brief is not None, network.slack
        )
        self._roster = Roster(everyone := bundle.sources, patience)
        # A lasting neighbour is at most one round ahead; any other agent as many as it is far.
        self._lasting = set.intersection(*(set(phase.weights) for phase in bundle.phases))
        self._ahead = {m: 1 if m in self._lasting else network.reach for m in everyone}
        self._early: dict[int, dict[int, memoryview | None]] = {}
        self._headers = Headers(bundle.run, bundle.id)
        self._logins: dict[object, tuple[int, Headers]] = {str(m): (m, Headers(bundle.run, m)) for m in everyone}
        self._pending, self._awaited, self._lost = set[int](), set[int](), set[int]()
        self._waiting = self._had_gap = self._deserted = False
        self._first = bundle.first_round
        self._computing_since = time.monotonic()
        self._context: gate.Context = zmq.Context()
        self._context.max_sockets = 1023 + 2 * len(bundle.peers)
        self._context.linger = 0
        largest = 1 + wire.MAX_HEADER + self.size + wire.SLACK
        self._socket = gate.listen(self._context, bundle, secrets, largest, self._count_refusal)
        self._socket.rcvtimeo = max(1, int(1000 * self._tick))
        beats = bundle.brief is None or Traits.of(ATTACKS.of(bundle.brief.attack)).beats
        self._outbox = Outbox(self._lines(secrets), self._beat, beat if beats else None, network.slack)
        self._raw = RawWire(bundle, secrets, self._context, self._outbox, self._count_raw)

    def open(self, k: int, rejoins: bool = False) -> None:
        self._first, self._waiting, self._had_gap = k, True, rejoins
        names.connect(self._outbox, {peer.id: peer.address for peer in self.bundle.peers})
        self._outbox.start(k)
        # Peers greet only once, so one that rejoins cannot wait for everybody's greeting.
        limit = self._roster.patience.silent if rejoins else self.bundle.network.start_timeout
        began, peers = self._watch.resume(), self._roster.peers
        while not all(peer.has_spoken for peer in peers.values()) and self._watch.tick() - began < limit:
            self._read(k - 1)
        for source, peer in peers.items():
            peer.heard_at = self._watch.now
            if not peer.has_spoken:
                self._roster.give_up(source, "silent")
                self._had_gap = True
        self._waiting, self._computing_since = False, time.monotonic()

    def skip(self, k: int, to: int) -> None:
        self._outbox.skip(k, to)

    def catch_up(self, k: int) -> int:
        self.turn(k)
        # Nobody goes on without an honest agent that never stalled, so it believes no one who says so.
        if self._roster.highest <= k or not (self._had_gap or self.bundle.brief):
            return k
        reported = max(k, self._roster.reported_round(self.phase.weights, self.phase.tolerance))
        self._early = {later: frames for later, frames in self._early.items() if later >= reported}
        self.tally.skipped += reported - k
        return reported

    def wire(self, to: int) -> Wire:
        return self._raw.towards(to)

    def longest_wait(self) -> float:
        return self._roster.patience.waiting

    def close(self) -> None:
        peers = self._roster.peers
        self._socket.close()
        self._raw.close()
        self._outbox.close(lambda m: m not in peers or not peers[m].given_up, self._roster.patience.silent)
        self._context.term()

    def _enter(self, phase: Phase) -> None:
        super()._enter(phase)
        self._bytes = {m: row.data.cast("B") for m, row in self.rows.items()}
        self._idle = {peer.id for peer in self.bundle.peers}.difference(self.receivers)

    def _deliver(self, k: int, model: Vector | None, receivers: Sequence[int]) -> None:
        if model is None:
            self._outbox.post(k, wire.encode(self.bundle.run, self.bundle.id, k, wire.LOST), receivers)
        else:
            self._outbox.post(k, self._headers.of(k) + model.data, receivers)

    def _collect(self, k: int) -> tuple[set[int], set[int]]:
        self._roster.patience.computed(time.monotonic() - self._computing_since - self._raw.end_round())
        self._pending, self._lost, self._waiting = set(self.sources), set(), True
        if self._idle:
            self._outbox.pass_over(k, self._idle)
        for sender, payload in self._early.pop(k, {}).items():
            self._settle(sender, payload)
        self._awaited = self._roster.awaited(self._pending, k)
        if self.bundle.brief:
            self._await_a_victim(k)
        if len(self._awaited) < len(self._pending):
            self._skim(k)
        began = self._watch.resume()
        while self._awaited:
            awaited = len(self._awaited)
            self._read_round(k)
            if len(self._awaited) >= awaited and self._watch.ticked(self._tick / 2):
                believed = quorum(self.phase.tolerance, len(self.phase.weights))
                self._awaited -= self._roster.expire(self._awaited, began, self._watch.now, self._grace(k), believed)
        missed, self._pending = self._pending, set()
        self._had_gap |= (now := time.monotonic()) - self._computing_since > self._roster.patience.silent / 2
        self._waiting, self._computing_since = False, now
        return missed, self._lost

    def _await_a_victim(self, k: int) -> None:
        """With nobody to wait for, an attacker would use up its rounds while its victims are only paused."""
        victims, began = [self._roster.peers[m] for m in self.phase.weights], self._watch.resume()
        while victims and all(victim.given_up for victim in victims) and not self._deserted:
            self._read(k)
            self._deserted = self._watch.tick() - began > self.bundle.network.start_timeout

    def _grace(self, k: int) -> float:
        """The wait for an agent that starts late travels outwards, one neighbour per round."""
        network = self.bundle.network
        return network.start_timeout if k - self._first <= network.reach else 0.0

    def _skim(self, k: int) -> None:
        """Read what has already come, so that those whom nobody waits for are still heard."""
        for _ in range(2 * gate.QUEUE * len(self.sources)):
            if not self._read(k, NOBLOCK):
                return

    def _read(self, k: int, flags: int = 0) -> bool:
        """Deal with one message, if one comes within a tick."""
        try:
            frame = self._socket.recv(flags, False)
        except zmq.Again:
            return False
        self._handle(k, frame, *self._logins[frame.get("User-Id")])
        return True

    def _read_round(self, k: int) -> None:
        """Take in awaited models until anything else comes, or nothing for a tick. Nearly all messages go this way."""
        receive, logins, awaited, size = self._socket.recv, self._logins, self._awaited, self.size
        on_time, now = self._roster.on_time, self._watch.now
        with suppress(zmq.Again):
            while awaited:
                frame = receive(0, False)
                sender, headers = logins[frame.get("User-Id")]
                view = frame.buffer
                if sender not in awaited or frame.more or view[:-size].tobytes() != headers.of(k):
                    self._handle(k, frame, sender, headers)
                    return
                self._bytes[sender][:] = view[-size:]
                awaited.remove(sender)
                self._pending.remove(sender)
                on_time(sender, k, now)

    def _handle(self, k: int, frame: zmq.Frame, sender: int, headers: Headers) -> None:
        view, due = frame.buffer, k if sender in self._pending else k + 1
        try:
            if frame.more:
                while self._socket.recv(copy=False).more:
                    pass
                raise wire.Refused("extra-frames")
            if view[: -self.size].tobytes() == headers.of(due):
                self._file(k, sender, due, wire.MODEL, view[-self.size :])
            else:
                self._file(k, sender, *wire.decode(view, self.bundle.run, sender, self.size))
        except wire.Refused as refusal:
            self.tally.reject(sender, refusal.args[0], k)
        if sender in self._pending and self._roster.awaited([sender], k):
            self._awaited.add(sender)
        else:
            self._awaited.discard(sender)

    def _file(self, k: int, sender: int, their: int, kind: int, payload: memoryview) -> None:
        """Put a well-formed message where it belongs, while this agent is in round k."""
        now, is_beat = self._watch.now, kind >= wire.BUSY
        if their >= self.bundle.rounds + is_beat:
            raise wire.Refused("future")
        if is_beat:
            self._roster.beat(sender, their, kind == wire.WAITING, now)
            return
        if not k <= their <= k + self._ahead[sender]:
            self._roster.out_of_time(sender, their, now, behind=their < k)
            raise wire.Refused("stale" if their < k else "future")
        if self.changes and sender not in self.bundle.phase(their).sources:
            raise wire.Refused("unlinked")
        if sender not in self._pending if their == k else sender in self._early.setdefault(their, {}):
            raise wire.Refused("repeated")
        self._roster.on_time(sender, their, now)
        content = payload if kind == wire.MODEL else None
        if their == k:
            self._settle(sender, content)
        else:
            self._early[their][sender] = content

    def _settle(self, sender: int, payload: memoryview | None) -> None:
        self._pending.remove(sender)
        if payload is None:
            self._lost.add(sender)
        else:
            self._bytes[sender][:] = payload

    def _lines(self, secrets: Secrets) -> dict[int, Line]:
        bundle, lines = self.bundle, {}
        for peer in bundle.peers:
            socket = gate.dial(
                self._context, peer, bundle.id, secrets.links[peer.id], bundle.network.encrypt, bundle.network.slack
            )
            shaped = self.shaped[peer.id] if peer.shape and peer.shape.takes_time else None
            lines[peer.id] = Line(socket, 2 if peer.id in self._lasting else bundle.network.reach + 1, shaped)
        return lines

    def _beat(self, next_round: int) -> bytes:
        return wire.encode(self.bundle.run, self.bundle.id, next_round, wire.WAITING if self._waiting else wire.BUSY)

    def _count_raw(self, size: int) -> None:
        self.tally.bytes_sent += size

    def _count_refusal(self) -> None:
        self.tally.refused_logins += 1
