"""Links between agents of one process. The caller runs all sends of a round before its receives."""

from __future__ import annotations

import math
from collections.abc import Sequence
from dataclasses import dataclass, field

import numpy as np
from torch import Tensor

from agent.runtime.config import AgentConfig
from agent.transport.base import Transport, Vector


@dataclass
class InprocHub:
    """What the agents of one process share."""

    links: dict[int, InprocTransport] = field(default_factory=dict)
    degree: int = 0
    """The most neighbours that an honest agent has."""
    inbox: Tensor | None = None


class InprocTransport(Transport):
    """A message stays with its sender until it is received. So honest agents can take turns with one inbox."""

    def __init__(self, config: AgentConfig, model: Tensor, board: InprocHub) -> None:
        self._board = board
        super().__init__(config, model)
        board.links[config.id] = self
        self._outgoing_copies: dict[tuple[int, int], Vector] = {}
        self._posted: dict[int, tuple[Vector, bool] | None] = {}
        """By sender: its message and whether that is finite, or None for one that was lost."""
        self._finite = True

    def _allocate(self, model: Tensor, rows: int, width: int) -> Tensor:
        board = self._board
        if self.config.attacker or rows > board.degree or not model.is_cpu:
            return super()._allocate(model, rows, width)
        if board.inbox is None:
            board.inbox = super()._allocate(model, board.degree, width)
        return board.inbox

    def _deliver(self, k: int, model: Vector | None, receivers: Sequence[int]) -> None:
        message = None
        if model is not None and receivers:
            if (key := (receivers[0] if self.config.attacker else -1, len(model))) not in self._outgoing_copies:
                self._outgoing_copies[key] = np.empty_like(model)
            (copy := self._outgoing_copies[key])[:] = model
            message = copy, math.isfinite(copy.dot(copy))
        sender, links = self.config.id, self._board.links
        for receiver in receivers:
            links[receiver]._posted[sender] = message

    def _collect(self, k: int) -> tuple[set[int], set[int]]:
        posted, self._posted, lost, self._finite = self._posted, {}, set(), True
        for sender, message in posted.items():
            if message is None:
                lost.add(sender)
            else:
                self.rows[sender][:] = message[0]
                self._finite &= message[1]
        return self.rows.keys() - posted, lost

    def _is_finite(self) -> bool:
        """Each message was checked once, for all of its receivers."""
        return self._finite
