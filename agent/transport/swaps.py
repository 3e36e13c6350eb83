"""Bytes of any length between pairs of ranks, over gloo."""

from collections.abc import Iterable, Mapping
from datetime import timedelta
from typing import Any

import numpy as np
import torch

_HEAD = 8
_TAG = 0


class Swaps:
    """A receiver must know how long a transfer is, and each transfer costs about as much as a small model's step.

    So the first transfer is as long as the pair's previous message, and begins with the true length. Only a message
    that has grown takes a second.
    """

    def __init__(self, group: Any, timeout: timedelta) -> None:
        self._group, self._timeout = group, timeout
        self._sent: dict[int, int] = {}
        self._received: dict[int, int] = {}
        self._sending: list[Any] = []
        """gloo drops a transfer whose handle is dropped."""

    def swap(self, going: Mapping[int, list[memoryview]], senders: Iterable[int]) -> dict[int, memoryview]:
        """Send each of these ranks its parts as one message, and return that of each sender."""
        messages = {rank: np.empty(self._received.get(rank, _HEAD), np.uint8) for rank in senders}
        receiving = {rank: self._receive(message, rank) for rank, message in messages.items()}
        self.finish()
        self._sending = [work for rank, parts in going.items() for work in self._send(parts, rank)]
        arrived = {}
        for rank, message in messages.items():
            receiving[rank].wait(self._timeout)
            length = self._received[rank] = int.from_bytes(message[:_HEAD].data, "little")
            if length > len(message):
                rest = np.empty(length - len(message), np.uint8)
                self._receive(rest, rank).wait(self._timeout)
                message = np.concatenate([message, rest])
            arrived[rank] = message[_HEAD:length].data
        return arrived

    def finish(self) -> None:
        """Wait until all that was sent has left. A swap does not wait for its own receivers."""
        while self._sending:
            self._sending.pop().wait(self._timeout)

    def _send(self, parts: list[memoryview], rank: int) -> list[Any]:
        expected = self._sent.get(rank, _HEAD)
        length = self._sent[rank] = _HEAD + sum(map(len, parts))
        padding = bytes(max(0, expected - length))
        message = np.frombuffer(bytearray().join([length.to_bytes(_HEAD, "little"), *parts, padding]), np.uint8)
        pieces = [message] if length <= expected else [message[:expected], message[expected:]]
        return [self._group.send([torch.from_numpy(piece)], rank, _TAG) for piece in pieces]

    def _receive(self, space: np.ndarray, rank: int) -> Any:
        return self._group.recv([torch.from_numpy(space)], rank, _TAG)
