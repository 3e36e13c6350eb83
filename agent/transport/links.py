"""The interface of every transport, and the part of the contract that they share."""

from __future__ import annotations

import math
import time
from abc import ABC, abstractmethod
from collections.abc import Sequence
from typing import Any

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor

from agent.bundle import Bundle
from agent.learning.flat import lightest
from agent.tally import Tally, count
from agent.transport.shaping import ShapedLink
from attacks.context import Wire

Vector = NDArray[Any]


class Links(ABC):
    """One agent's links. A transport moves bytes; ordering, checking and counting happen here."""

    through_host = True
    """Whether messages to and from a GPU are staged in pinned host memory."""

    def __init__(self, bundle: Bundle, model: Tensor) -> None:
        self.bundle = bundle
        self.tally = Tally()
        self.sources = bundle.sources
        self.size = len(model) * model.element_size()
        self.receivers = [peer.id for peer in (*bundle.neighbours, *bundle.taps)]
        self.shaped = {
            peer.id: ShapedLink(peer.shape, bundle.seed, bundle.id, peer.id) for peer in bundle.neighbours if peer.shape
        }
        self._inbox = self.landing = model.new_zeros(len(self.sources), len(model))
        self._staging = None
        if self.through_host and not model.is_cpu:
            self.landing = torch.zeros(self._inbox.shape, pin_memory=True)
            self._staging = torch.zeros(len(model), pin_memory=True)
        self.rows: dict[int, Vector] = dict(zip(self.sources, lightest(self.landing), strict=True))
        self._entries = lightest(self._inbox.view(-1))
        self._model = model
        self._model_array = model.numpy() if model.is_cpu and self.through_host else None
        self.missed = set[int]()
        """The sources from which nothing came for the latest round."""
        self._all_valid = (True,) * len(self.sources)

    def open(self, k: int, rejoins: bool = False) -> None:  # noqa: B027
        """Meet the neighbours, within the start timeout. Round k comes first."""

    def send(self, k: int, model: Tensor, to: int | None = None) -> None:
        """Send to one agent, or to all. Never blocks, and the caller may change `model` at once."""
        array = self._model_array
        if array is None or model is not self._model:
            if model.shape != self._model.shape:
                raise ValueError(f"A message needs the shape {tuple(self._model.shape)}, not {tuple(model.shape)}")
            array = self._outgoing(model)
        receivers = self.receivers if to is None else [to]
        taps = len(self.bundle.taps) if to is None else 0
        self.tally.bytes_sent += self.size * (len(receivers) - taps)
        self.tally.tap_bytes_sent += self.size * taps
        if self.shaped and (lost := [m for m in receivers if m in self.shaped and self.shaped[m].loses(k)]):
            self._deliver(k, None, lost)
            receivers = [m for m in receivers if m not in lost]
        self._deliver(k, array, receivers)

    def skip(self, k: int, to: int) -> None:  # noqa: B027
        """Send one agent nothing in round k."""

    def receive(self, k: int, fallback: Tensor) -> tuple[Tensor, Sequence[bool]]:
        """Round k's models in sender order, and which were sound. The others hold `fallback`."""
        start = time.perf_counter()
        missed, lost = self._collect(k)
        self.missed = missed
        self.tally.wait_seconds += time.perf_counter() - start
        self.tally.bytes_received += self.size * (len(self.sources) - len(missed) - len(lost))
        if self._staging is not None:
            self._inbox.copy_(self.landing)
        # One dot product shows that all is finite; only an overflow or a fault needs a look at each row.
        if not (missed or lost) and math.isfinite(self._entries.dot(self._entries)):
            return self._inbox, self._all_valid
        valid = [self._judge(k, m, row, missed, lost) for m, row in zip(self.sources, self._inbox, strict=True)]
        for row, sound in zip(self._inbox, valid, strict=True):
            if not sound:
                row.copy_(fallback)
        return self._inbox, valid

    def catch_up(self, k: int) -> int:
        """The round to do next: k, unless the neighbours have gone on without this agent."""
        return k

    def wire(self, to: int) -> Wire:
        raise ValueError(f"--transport {self.bundle.network.transport} cannot carry protocol faults; use zmq")

    def longest_wait(self) -> float:
        """The most seconds that one round may wait."""
        return 0.0

    def close(self) -> None:  # noqa: B027
        """Let the last messages out, within a bound."""

    @abstractmethod
    def _deliver(self, k: int, model: Vector | None, receivers: Sequence[int]) -> None:
        """Send a copy of the model, or for None the news that it was lost."""

    @abstractmethod
    def _collect(self, k: int) -> tuple[set[int], set[int]]:
        """Fill `rows` with round k's models. Returns the senders that were missed, and those lost."""

    def _outgoing(self, message: Tensor) -> Any:
        """A message in the form that `_deliver` takes."""
        if self._staging is not None:
            message = self._staging.copy_(message.detach())
        return np.ascontiguousarray(message.numpy(force=True), np.float32)

    def _judge(self, k: int, sender: int, row: Tensor, missed: set[int], lost: set[int]) -> bool:
        if sender in missed:
            count(self.tally.missed, sender)
        elif sender in lost:
            count(self.tally.lost, sender)
        elif math.isfinite(row.sum()) or row.isfinite().all():
            return True
        else:
            self.tally.reject(sender, "non-finite", k)
        return False
