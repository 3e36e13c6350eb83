"""Rounds over ZeroMQ under the policies other than lock-step."""

import threading
import time
from typing import Any

from agent.transport.base import Payload
from agent.transport.config import Secrets, TransportConfig
from agent.transport.zeromq.receiver import Receiver
from agent.transport.zeromq.transport import ZmqTransport
from byzmesh.core import LOG
from byzmesh.runlog.records import Counters


class AsyncZmqTransport(ZmqTransport):
    """A thread reads all the time. Otherwise a slow agent would find only old messages in its sockets."""

    def __init__(self, config: TransportConfig, counters: Counters, secrets: Secrets) -> None:
        self._news = threading.Condition()
        super().__init__(config, counters, secrets)
        self._reader = threading.Thread(target=self._read, daemon=True)
        self._round, self._closing, self._forsaken = 0, False, False

    def open(self, k: int, rejoins: bool = False) -> None:
        """From the handshake on, the socket is the thread's."""
        super().open(k, rejoins)
        self._round = k
        self._reader.start()

    def is_over(self) -> bool:
        """For an attacker, also once all its sources have finished or are gone."""
        with self._news:
            return super().is_over() or self._forsaken or self._mailbox.is_deserted(self.phase)

    def catch_up(self, k: int) -> int:
        """Jump to the round that most neighbours have reached, if that is out of the mailbox's reach."""
        with self._news:
            self._round = reached = self._mailbox.catch_up(k, self.turn(k))
        if reached > k:
            LOG.debug("Catching up from round %d to round %d.", k, reached)
        return reached

    def close(self) -> None:
        """Take the socket back first."""
        self._closing = True
        if self._reader.is_alive():
            self._reader.join(self._detector.timeouts.silent)
        super().close()

    def _make_receiver(self) -> Receiver:
        parts = self.config, self._socket, self._mailbox, self._detector, self._watch, self.counters
        return _WakingReceiver(self._news, *parts)

    def _patience(self, receiver: int) -> float:
        """Readers never pause here, so a receiver that takes nothing has finished before this agent."""
        return min(super()._patience(receiver), self._tick)

    def _read_on(self, k: int) -> None:
        """The thread does."""
        time.sleep(self._tick / 10)

    def _read(self) -> None:
        while not self._closing:
            self._receiver.read(self._round)

    def _collect(self, k: int) -> dict[int, Payload | None]:
        self._begin_waiting(k)
        with self._news:
            began = self._watch.resume()
            while (awaited := self._awaited(k, began)) and not self.clock.is_up():
                self._news.wait(min(self._tick, self.clock.duration - self.clock.now()))
                if self._watch.ticked(self._tick / 2):
                    self._expired(k, {m for m in awaited if not self._detector.peers[m].given_up}, began)
            letters = self._mailbox.take(k, self.phase, time.monotonic() - self._detector.timeouts.silent)
        self._end_waiting()
        self.origins = {m: letter.round for m, letter in letters.items()}
        return {m: letter.payload for m, letter in letters.items()}

    def _awaited(self, k: int, began: float) -> set[int]:
        """An attacker whose sources are all silent would be of no use without them, and they may only be paused."""
        sources = self._mailbox.wait(k, self.phase).sources
        live = {m for m in sources if not self._detector.peers[m].given_up}
        if self.config.trusting and sources and not live:
            self._forsaken = (
                len(sources) < len(self.sources) or self._watch.now - began > self.config.network.start_timeout
            )
            return set() if self._forsaken else sources
        return live


def zmq_transport(config: TransportConfig, counters: Counters, secrets: Secrets) -> ZmqTransport:
    """The kind that the run's policy calls for."""
    kind = ZmqTransport if config.network.policy.lock_step else AsyncZmqTransport
    return kind(config, counters, secrets)


class _WakingReceiver(Receiver):
    """Files under the agent's lock, and wakes it."""

    def __init__(self, news: threading.Condition, *parts: Any) -> None:
        super().__init__(*parts)
        self._news = news

    def _file(self, k: int, sender: int, their: int, kind: int, payload: memoryview) -> None:
        with self._news:
            super()._file(k, sender, their, kind, payload)
            self._news.notify()
