"""Sending without ever blocking. A thread lets delayed messages out and sends the beats."""

import threading
import time
from collections import deque
from collections.abc import Callable, Iterable
from contextlib import suppress
from dataclasses import dataclass, field

import zmq

from agent.transport.shaping import ShapedLink
from agent.transport.zeromq.auth import Socket

RETRY_SECONDS = 0.005
Beat = Callable[[int], bytes | memoryview]
NOBLOCK = int(zmq.NOBLOCK)
_send: Callable[..., object] = zmq.backend.Socket.send  # without pyzmq's Python wrapper


@dataclass
class Connection:
    """One outgoing link."""

    socket: Socket
    depth: int
    """How many messages may wait in `queue`."""
    shaped: ShapedLink | None = None
    queue: deque[tuple[float, zmq.Frame]] = field(default_factory=deque)
    next_round: int = 0
    greeted: bool = False
    sent_at: float = field(default_factory=time.monotonic)

    def push(self, frame: zmq.Frame | bytes | memoryview, now: float) -> bool:
        """Hand a frame to ZeroMQ. False if it takes none for now."""
        try:
            _send(self.socket, frame, NOBLOCK)
        except zmq.Again:
            return False
        self.sent_at, self.greeted = now, True
        return True

    def hold(self, frame: zmq.Frame, due: float, now: float) -> None:
        """Queue a frame until it is due. A full queue drops one."""
        if len(self.queue) >= self.depth:
            if self.queue[0][0] > now:
                return  # a slow link is full: dropping its oldest would let nothing through at all
            self.queue.popleft()
        self.queue.append((due, frame))

    def retry_at(self, now: float, slowdown: float) -> float:
        """When to try again: the longer it has been stuck, the later."""
        return now + slowdown * min(0.25, slowdown * RETRY_SECONDS + (now - self.sent_at) / 20)


class Sender:
    """All of an agent's outgoing connections."""

    def __init__(self, connections: dict[int, Connection], beat: Beat, interval: float | None, slowdown: float) -> None:
        """`beat` makes the frame that announces a round. With no `interval`, it is sent only to greet."""
        self.connections = connections
        self.lock = threading.Lock()
        self._beat, self._interval, self._slowdown = beat, interval, slowdown
        self._wake = threading.Event()
        self.closing = False
        self._thread = threading.Thread(target=self._serve, daemon=True)

    def start(self, k: int) -> None:
        """Begin to greet and to beat, with round k as the next."""
        for connection in self.connections.values():
            connection.next_round = k
        self._thread.start()

    def post(self, k: int, data: bytes | memoryview, receivers: Iterable[int], shaped: bool = True) -> None:
        """Send round k's frame, or queue it. If it is not `shaped`, only those before it hold it back."""
        frame = zmq.Frame(data)  # one copy, shared by all receivers
        now, held = time.monotonic(), False
        with self.lock:
            for connection in map(self.connections.__getitem__, receivers):
                connection.next_round = k + 1
                link = connection.shaped if shaped else None
                if link or connection.queue or not connection.push(frame, now):
                    if link and link.make_room(now) and connection.queue:
                        connection.queue.pop()
                    held = held or not connection.queue
                    connection.hold(frame, link.arrival(k, len(data), now) if link else now, now)
        if held:
            self._wake.set()

    def insist(self, data: bytes | memoryview, receivers: Iterable[int]) -> None:
        """Queue a frame behind the others, in a place of its own, so that a full queue drops nothing for it."""
        frame, now = zmq.Frame(data), time.monotonic()
        with self.lock:
            for connection in map(self.connections.__getitem__, receivers):
                connection.depth += 1
                connection.queue.append((now, frame))
                self._flush(connection, now)
        self._wake.set()

    def skip(self, k: int, receiver: int, shaped: bool = True) -> None:
        """Tell one receiver at once that round k will not come."""
        if self._interval:
            self.post(k, self._beat(k + 1), [receiver], shaped)

    def interject(self, frame: bytes | memoryview, receiver: int) -> None:
        """Send a frame past the queue, or not at all."""
        with self.lock, suppress(zmq.Again):
            _send(self.connections[receiver].socket, frame, NOBLOCK)

    def pass_over(self, k: int, receivers: Iterable[int]) -> None:
        """These get nothing in round k, and the next beat tells them so."""
        for receiver in receivers:
            self.connections[receiver].next_round = k + 1

    def close(self, patience: Callable[[int], float], seconds: float) -> None:
        """Let out what is queued. A connection is dropped once it is stuck for its `patience`, at most `seconds`."""
        with self.lock:
            self.closing = True
        self._wake.set()
        if self._thread.is_alive():
            self._thread.join(seconds)
        left = [(each, patience(receiver)) for receiver, each in self.connections.items() if patience(receiver)]
        while True:
            now = time.monotonic()
            for connection, _ in left:
                self._flush(connection, now)
            left = [(c, most) for c, most in left if c.queue and now < max(c.sent_at, c.queue[0][0]) + most]
            if not left:
                break
            time.sleep(RETRY_SECONDS / 5)
        for receiver, connection in self.connections.items():
            connection.socket.close(linger=int(1000 * seconds) if patience(receiver) else 0)

    def _serve(self) -> None:
        while not self.closing:
            with self.lock:
                now = time.monotonic()
                due = min((self._tend(connection, now) for connection in self.connections.values()), default=now + 1)
            self._wake.wait(due - time.monotonic())
            self._wake.clear()

    def _tend(self, connection: Connection, now: float) -> float:
        """Send what is due on a connection. Returns when to look at it again."""
        self._flush(connection, now)
        if connection.queue:  # no beat now: it would overtake the model and pass for news that it is not coming
            return connection.queue[0][0] if connection.queue[0][0] > now else connection.retry_at(now, self._slowdown)
        if connection.greeted and not self._interval:
            return now + 1
        if connection.greeted and self._interval and now < connection.sent_at + self._interval / 2:
            return connection.sent_at + self._interval
        if connection.push(self._beat(connection.next_round), now):
            return now + (self._interval or 1)
        return connection.retry_at(now, self._slowdown)

    @staticmethod
    def _flush(connection: Connection, now: float) -> None:
        while connection.queue and connection.queue[0][0] <= now and connection.push(connection.queue[0][1], now):
            connection.queue.popleft()
