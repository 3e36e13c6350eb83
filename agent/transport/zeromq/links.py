"""Rounds over ZeroMQ, among peers that may lie, stall or die."""

from __future__ import annotations

import math
import time
from collections.abc import Sequence

import zmq
from torch import Tensor

from agent.bundle import Bundle, Secrets
from agent.catalogue import ATTACKS
from agent.transport import wire
from agent.transport.links import Links, Vector
from agent.transport.roster import Patience, Roster, Stopwatch, quorum
from agent.transport.zeromq import gate, names
from agent.transport.zeromq.mailroom import Mailroom
from agent.transport.zeromq.outbox import Line, Outbox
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
        self._roster = Roster(bundle.sources, patience)
        self._headers = wire.Headers(bundle.run, bundle.id)
        self._waiting = self._had_gap = self._deserted = False
        self._first = bundle.first_round
        self._computing_since = time.monotonic()
        self._context: gate.Context = zmq.Context()
        self._context.max_sockets = 1023 + 2 * len(bundle.peers)
        self._context.linger = 0
        largest = 1 + wire.MAX_HEADER + self.size + wire.SLACK
        self._socket = gate.listen(self._context, bundle, secrets, largest, self._count_refusal)
        self._socket.rcvtimeo = max(1, int(1000 * self._tick))
        self._mail = Mailroom(bundle, self._socket, self.size, self._roster, self._watch, self._reject)
        self._entered()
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
            self._mail.read(k - 1)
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
        self._mail.forget_before(reported)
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

    def _entered(self) -> None:
        self._mail.deliver_to(self.rows)
        self._idle = {peer.id for peer in self.bundle.peers}.difference(self.receivers)

    def _deliver(self, k: int, model: Vector | None, receivers: Sequence[int]) -> None:
        if model is None:
            self._outbox.post(k, wire.encode(self.bundle.run, self.bundle.id, k, wire.LOST), receivers)
        else:
            self._outbox.post(k, wire.joined(self._headers.of(k), model), receivers)

    def _collect(self, k: int) -> tuple[set[int], set[int]]:
        mail, patience = self._mail, self._roster.patience
        patience.computed(time.monotonic() - self._computing_since - self._raw.end_round())
        self._waiting = True
        if self._idle:
            self._outbox.pass_over(k, self._idle)
        mail.begin(k)
        if self.bundle.brief:
            self._await_a_victim(k)
        if len(mail.awaited) < len(mail.pending):
            mail.skim(k)
        began = self._watch.resume()
        while awaited := len(mail.awaited):
            mail.read_round(k)
            if len(mail.awaited) >= awaited and self._watch.ticked(self._tick / 2):
                believed = quorum(self.phase.tolerance, len(self.phase.weights))
                mail.awaited -= self._roster.expire(mail.awaited, began, self._watch.now, self._grace(k), believed)
        self._had_gap |= (now := time.monotonic()) - self._computing_since > patience.silent / 2
        self._waiting, self._computing_since = False, now
        return mail.end()

    def _await_a_victim(self, k: int) -> None:
        """With nobody to wait for, an attacker would use up its rounds while its victims are only paused."""
        victims, began = [self._roster.peers[m] for m in self.phase.weights], self._watch.resume()
        while victims and all(victim.given_up for victim in victims) and not self._deserted:
            self._mail.read(k)
            self._deserted = self._watch.tick() - began > self.bundle.network.start_timeout

    def _grace(self, k: int) -> float:
        """The wait for an agent that starts late travels outwards, one neighbour per round."""
        network = self.bundle.network
        return network.start_timeout if k - self._first <= network.reach else 0.0

    def _lines(self, secrets: Secrets) -> dict[int, Line]:
        bundle, lasting, lines = self.bundle, self.bundle.lasting, {}
        for peer in bundle.peers:
            socket = gate.dial(
                self._context, peer, bundle.id, secrets.links[peer.id], bundle.network.encrypt, bundle.network.slack
            )
            shaped = self.shaped[peer.id] if peer.shape and peer.shape.takes_time else None
            lines[peer.id] = Line(socket, 2 if peer.id in lasting else bundle.network.reach + 1, shaped)
        return lines

    def _beat(self, next_round: int) -> bytes:
        return wire.encode(self.bundle.run, self.bundle.id, next_round, wire.WAITING if self._waiting else wire.BUSY)

    def _reject(self, sender: int, reason: str, k: int) -> None:
        self.tally.reject(sender, reason, k)

    def _count_raw(self, size: int) -> None:
        self.tally.bytes_sent += size

    def _count_refusal(self) -> None:
        self.tally.refused_logins += 1
