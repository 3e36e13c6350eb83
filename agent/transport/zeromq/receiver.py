"""What comes in: each frame is checked, and then put in its row, kept for its round, or refused."""

from __future__ import annotations

from collections.abc import Callable, Mapping

import zmq

from agent.runtime.config import AgentConfig
from agent.transport import wire
from agent.transport.base import Vector
from agent.transport.failures import FailureDetector, Stopwatch
from agent.transport.zeromq import auth
from agent.transport.zeromq.sender import NOBLOCK

_view: Callable[..., memoryview] = memoryview  # Frame.buffer would also make a weak reference


class Receiver:
    def __init__(
        self,
        config: AgentConfig,
        socket: auth.Socket,
        size: int,
        detector: FailureDetector,
        watch: Stopwatch,
        reject: Callable[[int, str, int], None],
    ) -> None:
        self._bundle, self._socket, self._size = config, socket, size
        self._detector, self._watch, self._reject = detector, watch, reject
        # A lasting neighbour is at most one round ahead; any other agent as many as it is far.
        lasting = config.lasting
        self._ahead = {m: 1 if m in lasting else config.network.max_drift for m in detector.peers}
        self._logins: dict[object, tuple[int, wire.Headers]] = {
            str(m): (m, wire.Headers(config.run, m)) for m in detector.peers
        }
        self._early: dict[int, dict[int, memoryview | None]] = {}
        self._rows: dict[int, memoryview] = {}
        self.pending = set[int]()
        """The sources from which nothing has come for this round."""
        self.awaited = set[int]()
        """Those of them that are worth waiting for."""
        self.lost = set[int]()

    def deliver_to(self, rows: Mapping[int, Vector]) -> None:
        self._rows = {m: row.data.cast("B") for m, row in rows.items()}

    def begin(self, k: int) -> None:
        self.pending, self.lost = set(self._rows), set()
        if k in self._early:
            for sender, payload in self._early.pop(k).items():
                self._settle(sender, payload)
        self.awaited = self._detector.awaited(self.pending, k)

    def end(self) -> tuple[set[int], set[int]]:
        """The senders that were missed, and those lost."""
        missed, self.pending = self.pending, set()
        return missed, self.lost

    def forget_before(self, k: int) -> None:
        self._early = {later: frames for later, frames in self._early.items() if later >= k}

    def skim(self, k: int) -> None:
        """Read what has already come, so that those whom nobody waits for are still heard."""
        for _ in range(2 * auth.QUEUE * len(self._rows)):
            if not self.read(k, NOBLOCK):
                return

    def read(self, k: int, flags: int = 0) -> bool:
        """Deal with one message, if one comes within a tick."""
        try:
            frame = self._socket.recv(flags, False)
        except zmq.Again:
            return False
        self._handle(k, frame, *self._logins[frame.get("User-Id")])
        return True

    def read_round(self, k: int) -> None:
        """Take in awaited models until anything else comes, or nothing for a tick. Nearly all messages go this way."""
        receive, logins, awaited, rows, size = self._socket.recv, self._logins, self.awaited, self._rows, self._size
        width, arrived = len(number := wire.packed(k)), list[int]()
        while awaited:
            try:
                frame = receive(0, False)
            except zmq.Again:
                break
            sender, headers = logins[frame.get("User-Id")]
            view = _view(frame)  # its header is compared with `headers.of(k)`, spelled out to save a call per message
            if sender not in awaited or frame.more or view[:-size] != headers.stems[width] + number:
                self._check_in(k, arrived)
                self._handle(k, frame, sender, headers)
                return
            rows[sender][:] = view[-size:]
            awaited.remove(sender)
            arrived.append(sender)
        self._check_in(k, arrived)

    def _check_in(self, k: int, senders: list[int]) -> None:
        self.pending.difference_update(senders)
        self._detector.on_time(senders, k, self._watch.now)

    def _handle(self, k: int, frame: zmq.Frame, sender: int, headers: wire.Headers) -> None:
        view, due = _view(frame), k if sender in self.pending else k + 1
        try:
            if frame.more:
                while self._socket.recv(copy=False).more:
                    pass
                raise wire.Refused("extra-frames")
            if view[: -self._size] == headers.of(due):
                self._file(k, sender, due, wire.MODEL, view[-self._size :])
            else:
                self._file(k, sender, *wire.decode(view, self._bundle.run, sender, self._size))
        except wire.Refused as refusal:
            self._reject(sender, refusal.args[0], k)
        if sender in self.pending and self._detector.awaited([sender], k):
            self.awaited.add(sender)
        else:
            self.awaited.discard(sender)

    def _file(self, k: int, sender: int, their: int, kind: int, payload: memoryview) -> None:
        """Put a well-formed message where it belongs, while this agent is in round k."""
        config, now, is_beat = self._bundle, self._watch.now, kind >= wire.BUSY
        if their >= config.rounds + is_beat:
            raise wire.Refused("future")
        if is_beat:
            self._detector.beat(sender, their, kind == wire.WAITING, now)
            return
        if not k <= their <= k + self._ahead[sender]:
            self._detector.out_of_time(sender, their, now, behind=their < k)
            raise wire.Refused("stale" if their < k else "future")
        if len(config.phases) > 1 and sender not in config.phase(their).sources:
            raise wire.Refused("unlinked")
        if sender not in self.pending if their == k else sender in self._early.setdefault(their, {}):
            raise wire.Refused("repeated")
        self._detector.on_time([sender], their, now)
        content = payload if kind == wire.MODEL else None
        if their == k:
            self._settle(sender, content)
        else:
            self._early[their][sender] = content

    def _settle(self, sender: int, payload: memoryview | None) -> None:
        self.pending.remove(sender)
        if payload is None:
            self.lost.add(sender)
        else:
            self._rows[sender][:] = payload
