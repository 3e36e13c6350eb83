"""An attacker's raw access to its own connections."""

import time
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass

import zmq

from agent.transport import wire
from agent.transport.config import Secrets, TransportConfig
from agent.transport.zeromq.auth import Context, Socket, dial
from agent.transport.zeromq.sender import NOBLOCK, Sender
from byzmesh.core import Array
from byzmesh.runlog.records import Counters

SEND_MILLISECONDS = 20


class RawWire:
    """What an attacker's wires to all its victims share."""

    def __init__(
        self, config: TransportConfig, secrets: Secrets, context: Context, sender: Sender, counters: Counters
    ) -> None:
        self.config, self.sender, self.counters = config, sender, counters
        self._secrets, self._context = secrets, context
        self._impostors: dict[int, Socket] = {}
        self._stalled = 0.0

    def impostor(self, victim: int, name: int) -> Socket:
        """A second connection, under another's name. The own secret would only log in as oneself."""
        if victim not in self._impostors:
            peer = next(peer for peer in self.config.peers if peer.id == victim)
            encrypt = self.config.network.encrypt
            secret = zmq.curve_keypair()[1].decode() if encrypt else self._secrets.links[victim]
            self._impostors[victim] = dial(self._context, peer, name, secret, encrypt)
            self._impostors[victim].connect(peer.address)
        return self._impostors[victim]

    def stall(self, seconds: float) -> None:
        """Sleep, unless this round has done so already."""
        if not self._stalled:
            self._stalled = seconds
            time.sleep(seconds)

    def end_round(self) -> float:
        """The seconds stalled in the round that has ended."""
        stalled, self._stalled = self._stalled, 0.0
        return stalled

    def close(self) -> None:
        """Close the impostors' connections."""
        for socket in self._impostors.values():
            socket.close()


@dataclass(frozen=True)
class VictimWire:
    """`attacks.context.Wire`, for one victim."""

    raw: RawWire
    victim: int
    pack: Callable[[Array], bytes]

    def frame(self, k: int, model: Array, sender: int | None = None) -> bytes:
        """A message that is well-formed, if `model` has the right size."""
        config = self.raw.config
        claimed = config.id if sender is None else sender
        return bytes(wire.encode(config.run, claimed, k, wire.MESSAGE, self.pack(model)))

    def send(self, *frames: bytes) -> bool:
        """Send past the queue, and say whether the victim took it."""
        connection = self.raw.sender.connections[self.victim]
        with self.raw.sender.lock:
            connection.socket.sndtimeo = SEND_MILLISECONDS
            try:
                connection.socket.send_multipart(frames)
            except zmq.Again:
                return False
        self.raw.counters.bytes_sent += sum(map(len, frames))
        return True

    def send_as(self, sender: int, frame: bytes) -> None:
        """Try an impostor's connection, without waiting."""
        with suppress(zmq.Again):
            self.raw.impostor(self.victim, sender).send(frame, NOBLOCK)

    def stall(self, seconds: float) -> None:
        """Hold this round back."""
        self.raw.stall(seconds)
