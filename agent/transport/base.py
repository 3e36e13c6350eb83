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

from agent.runtime.config import AgentConfig, Phase
from agent.transport.shaping import ShapedLink
from attacks.context import Wire
from byzmesh.core.arrays import as_array
from byzmesh.runlog.records.counters import Counters, count

Vector = NDArray[Any]


class Transport(ABC):
    """One agent's links. A transport moves bytes; ordering, checking and counting happen here."""

    through_host = True
    """Whether messages to and from a GPU are staged in pinned host memory."""

    def __init__(self, config: AgentConfig, model: Tensor) -> None:
        self.config = config
        self.counters = Counters()
        width = len(model) * (2 if config.attacker and config.attacker.paired else 1)
        self.size = width * model.element_size()
        """The bytes in a message that this agent hears."""
        self.shaped = {
            peer.id: ShapedLink(peer.shape, config.seed, config.id, peer.id) for peer in config.peers if peer.shape
        }
        self._paired = {peer.id for peer in config.peers if peer.paired}
        self._pair = model.new_empty(2, len(model)) if self._paired else None
        self._space = self._host_space = self._allocate(model, max(len(each.sources) for each in config.phases), width)
        self._staging = None
        if self.through_host and not model.is_cpu:
            self._host_space = torch.zeros(self._space.shape, pin_memory=True)
            self._staging = torch.zeros(len(model) * (1 + bool(self._paired)), pin_memory=True)
        self._model, self._model_bytes = model, len(model) * model.element_size()
        self._shape = tuple(model.shape)
        self.missed = set[int]()
        """The sources from which nothing came for the latest round."""
        self.changes = len(config.phases) > 1
        self._enter(config.phases[0])

    def turn(self, k: int) -> Phase:
        """Take up the links of round k."""
        if self.changes and (phase := self.config.phase(k)) is not self.phase:
            self._enter(phase)
            self._entered()
        return self.phase

    def remember(self) -> None:
        """The step is about to change the model."""
        if self._pair is not None:
            self._pair[1].copy_(self._model)

    def open(self, k: int, rejoins: bool = False) -> None:  # noqa: B027
        """Meet the neighbours, within the start timeout. Round k comes first."""

    def send(self, k: int, model: Tensor, to: int | None = None) -> None:
        """Send to one agent, or to all. Never blocks, and the caller may change `model` at once."""
        array = self._outgoing(model)
        if array.shape != self._shape:
            raise ValueError(f"A message needs the shape {self._shape}, not {tuple(array.shape)}")
        receivers = self.receivers if to is None else [to]
        taps = len(self.phase.taps) if to is None else 0
        self.counters.bytes_sent += self._model_bytes * (len(receivers) - taps)
        self.counters.tap_bytes_sent += self._model_bytes * taps
        if self.shaped and (lost := [m for m in receivers if m in self.shaped and self.shaped[m].loses(k)]):
            self._deliver(k, None, lost)
            receivers = [m for m in receivers if m not in lost]
        if self._pair is None:
            self._deliver(k, array, receivers)
            return
        self._deliver(k, array, [m for m in receivers if m not in self._paired])
        if paired := [m for m in receivers if m in self._paired]:
            self.counters.tap_bytes_sent += self._model_bytes * len(paired)
            self._pair[0].copy_(model)
            self._deliver(k, self._outgoing(self._pair.view(-1)), paired)

    def skip(self, k: int, to: int) -> None:  # noqa: B027
        """Send one agent nothing in round k."""

    def receive(self, k: int, fallback: Tensor) -> tuple[Tensor, Sequence[bool]]:
        """Round k's models in sender order, and which were sound. The others hold `fallback`."""
        start = time.perf_counter()
        missed, lost = self._collect(k)
        self.missed = missed
        self.counters.wait_seconds += time.perf_counter() - start
        self.counters.bytes_received += self.size * (len(self.sources) - len(missed) - len(lost))
        if self._staging is not None:
            self._inbox.copy_(self.landing)
        if not (missed or lost) and self._is_finite():
            return self._inbox, self._all_valid
        valid = [self._judge(k, m, row, missed, lost) for m, row in zip(self.sources, self._inbox, strict=True)]
        for row, sound in zip(self._inbox, valid, strict=True):
            if not sound:
                row.view(-1, len(fallback)).copy_(fallback)
        return self._inbox, valid

    def catch_up(self, k: int) -> int:
        """The round to do next: k, unless the neighbours have gone on without this agent."""
        return k

    def wire(self, to: int) -> Wire:
        raise ValueError(f"--transport {self.config.network.transport} cannot carry protocol faults; use zmq")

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

    def _entered(self) -> None:  # noqa: B027
        """`rows` are those of a new graph. A transport calls this itself for the first one."""

    def _allocate(self, model: Tensor, rows: int, width: int) -> Tensor:
        return model.new_zeros(rows, width)

    def _is_finite(self) -> bool:
        """One dot product shows that the whole inbox is. Only an overflow or a fault needs a look at each row."""
        return math.isfinite(self._entries.dot(self._entries))

    def _enter(self, phase: Phase) -> None:
        self.phase, self.sources, self.receivers = phase, phase.sources, [*phase.weights, *phase.taps]
        self._inbox, self.landing = self._space[: len(self.sources)], self._host_space[: len(self.sources)]
        self.rows: dict[int, Vector] = dict(zip(self.sources, as_array(self.landing), strict=True))
        self._entries = as_array(self._inbox.view(-1))
        self._all_valid = (True,) * len(self.sources)

    def _outgoing(self, message: Tensor) -> Any:
        """A message in the form that `_deliver` takes."""
        if self._staging is not None:
            message = self._staging[: len(message)].copy_(message.detach())
        return np.ascontiguousarray(as_array(message), np.float32)

    def _judge(self, k: int, sender: int, row: Tensor, missed: set[int], lost: set[int]) -> bool:
        if sender in missed:
            count(self.counters.missed, sender)
        elif sender in lost:
            count(self.counters.lost, sender)
        elif math.isfinite(row.sum()) or row.isfinite().all():
            return True
        else:
            self.counters.reject(sender, "non-finite", k)
        return False
