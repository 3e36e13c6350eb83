"""Links between agents of one process. The caller runs all sends of a round before its receives."""

from __future__ import annotations

from collections.abc import Sequence

from torch import Tensor

from agent.bundle import Bundle, Phase
from agent.transport.links import Links, Vector


class InprocLinks(Links):
    """A send copies straight into the receiver's inbox. `board` holds the links of all agents, by id."""

    def __init__(self, bundle: Bundle, model: Tensor, board: dict[int, InprocLinks]) -> None:
        super().__init__(bundle, model)
        board[bundle.id] = self
        self._board = board

    def turn(self, k: int) -> Phase:
        """All turn at once, since others write to this inbox before its owner's round begins."""
        if self.changes and self.bundle.phase(k) is not self.phase:
            for links in self._board.values():
                Links.turn(links, k)
        return self.phase

    def _enter(self, phase: Phase) -> None:
        super()._enter(phase)
        self._pending, self._lost = set(self.sources), set[int]()

    def _deliver(self, k: int, model: Vector | None, receivers: Sequence[int]) -> None:
        sender = self.bundle.id
        for receiver in map(self._board.__getitem__, receivers):
            receiver._pending.discard(sender)
            if model is None:
                receiver._lost.add(sender)
            else:
                receiver.rows[sender][:] = model

    def _collect(self, k: int) -> tuple[set[int], set[int]]:
        outcome = self._pending, self._lost
        self._pending, self._lost = set(self.sources), set()
        return outcome
