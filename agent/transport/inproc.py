"""Links between agents of one process. The caller runs all sends of a round before its receives."""

from __future__ import annotations

from collections.abc import Sequence

import numpy as np
from torch import Tensor

from agent.bundle import Bundle
from agent.transport.links import Links, Vector


class InprocLinks(Links):
    """A send copies straight into the receiver's inbox. `board` holds the links of all agents, by id."""

    def __init__(self, bundle: Bundle, model: Tensor, board: dict[int, InprocLinks]) -> None:
        super().__init__(bundle, model)
        board[bundle.id] = self
        self._board = board
        self._pending, self._lost = set(self.sources), set[int]()

    def _deliver(self, k: int, model: Vector | None, receivers: Sequence[int]) -> None:
        sender = self.bundle.id
        for receiver in map(self._board.__getitem__, receivers):
            receiver._pending.discard(sender)
            if model is None:
                receiver._lost.add(sender)
            else:
                np.copyto(receiver.rows[sender], model)

    def _collect(self, k: int) -> tuple[set[int], set[int]]:
        outcome = self._pending, self._lost
        self._pending, self._lost = set(self.sources), set()
        return outcome
