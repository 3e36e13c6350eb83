"""Sending without ever blocking. A thread lets delayed messages out and sends the beats."""

from __future__ import annotations

import threading
import time
from collections import deque
from collections.abc import Callable, Iterable
from dataclasses import dataclass, field

import zmq

from agent.transport.shaping import ShapedLink
from agent.transport.zeromq.gate import Socket

RETRY_SECONDS = 0.005
NOBLOCK = int(zmq.NOBLOCK)
_send: Callable[..., object] = zmq.backend.Socket.send  # without pyzmq's Python wrapper


@dataclass
class Line:
    """One outgoing link."""

    socket: Socket
    depth: int
    """How many messages may wait in `queue`."""
    shaped: ShapedLink | None = None
    queue: deque[tuple[float, zmq.Frame]] = field(default_factory=deque)
    next_round: int = 0
    greeted: bool = False
    sent_at: float = field(default_factory=time.monotonic)

    def push(self, frame: zmq.Frame | bytes, now: float) -> bool:
        try:
            _send(self.socket, frame, NOBLOCK)
        except zmq.Again:
            return False
        self.sent_at, self.greeted = now, True
        return True

    def hold(self, frame: zmq.Frame, due: float, now: float) -> None:
        if len(self.queue) >= self.depth:
            if self.queue[0][0] > now:
                return  # a slow link is full: dropping its oldest would let nothing through at all
            self.queue.popleft()
        self.queue.append((due, frame))

    def retry_at(self, now: float, slack: float) -> float:
        return now + slack * min(0.25, slack * RETRY_SECONDS + (now - self.sent_at) / 20)


class Outbox:
    def __init__(
        self, lines: dict[int, Line], beat: Callable[[int], bytes], interval: float | None, slack: float = 1.0
    ) -> None:
        """`beat` makes the frame that announces a round. With no `interval`, it is sent only to greet."""
        self.lines = lines
        self.lock = threading.Lock()
        self._beat, self._interval, self._slack = beat, interval, slack
        self._wake = threading.Event()
        self.closing = False
        self._thread = threading.Thread(target=self._serve, daemon=True)

    def start(self, k: int) -> None:
        for line in self.lines.values():
            line.next_round = k
        self._thread.start()

    def post(self, k: int, data: bytes | memoryview, receivers: Iterable[int]) -> None:
        frame = zmq.Frame(data)  # one copy, shared by all receivers
        now, held = time.monotonic(), False
        with self.lock:
            for line in map(self.lines.__getitem__, receivers):
                line.next_round = k + 1
                if line.shaped or line.queue or not line.push(frame, now):
                    held = held or not line.queue
                    line.hold(frame, line.shaped.arrival(k, len(data), now) if line.shaped else now, now)
        if held:
            self._wake.set()

    def skip(self, k: int, receiver: int) -> None:
        if self._interval:
            self.post(k, self._beat(k + 1), [receiver])

    def pass_over(self, k: int, receivers: Iterable[int]) -> None:
        """These get nothing in round k, and the next beat tells them so."""
        for receiver in receivers:
            self.lines[receiver].next_round = k + 1

    def close(self, awaited: Callable[[int], bool], seconds: float) -> None:
        """Let out what is queued for those still `awaited`. A line that is stuck for `seconds` is dropped."""
        with self.lock:
            self.closing = True
        self._wake.set()
        if self._thread.is_alive():
            self._thread.join(seconds)
        lines = [line for receiver, line in self.lines.items() if awaited(receiver)]
        while True:
            now = time.monotonic()
            for line in lines:
                self._flush(line, now)
            lines = [line for line in lines if line.queue and now < max(line.sent_at, line.queue[0][0]) + seconds]
            if not lines:
                break
            time.sleep(RETRY_SECONDS / 5)
        for receiver, line in self.lines.items():
            line.socket.close(linger=int(1000 * seconds) if awaited(receiver) else 0)

    def _serve(self) -> None:
        while not self.closing:
            with self.lock:
                now = time.monotonic()
                due = min((self._tend(line, now) for line in self.lines.values()), default=now + 1)
            self._wake.wait(due - time.monotonic())
            self._wake.clear()

    def _tend(self, line: Line, now: float) -> float:
        """Send what is due on a line. Returns when to look at it again."""
        self._flush(line, now)
        if line.queue:  # no beat now: it would overtake the model and pass for news that it is not coming
            return line.queue[0][0] if line.queue[0][0] > now else line.retry_at(now, self._slack)
        if line.greeted and not self._interval:
            return now + 1
        if line.greeted and self._interval and now < line.sent_at + self._interval / 2:
            return line.sent_at + self._interval
        if line.push(self._beat(line.next_round), now):
            return now + (self._interval or 1)
        return line.retry_at(now, self._slack)

    @staticmethod
    def _flush(line: Line, now: float) -> None:
        while line.queue and line.queue[0][0] <= now and line.push(line.queue[0][1], now):
            line.queue.popleft()
