"""Which message lies on each link of a process's agents."""

from collections.abc import Iterable, Mapping, Sequence

import numpy as np
from numpy.typing import NDArray

MISSED, LOST, NOT_FINITE, GONE = -1, -2, -3, -4
"""In place of a row: nothing was sent; a shaped link dropped it; its sender could not compress it, or has left."""
Ends = tuple[int, int]
"""A link's sender and receiver."""


class Letters:
    """For each link of one graph: the row that holds its message, and the bytes that this would have on a wire.

    Links are numbered, so that a block's are read and written at once.
    """

    def __init__(self, sources: Mapping[int, Sequence[int]], outward: Iterable[Ends]) -> None:
        """`sources` are by agent of this process. The `outward` links lead to other processes."""
        self.ends: list[Ends] = []
        self.into: dict[int, slice] = {}
        """By agent of this process, the numbers of the links from its sources."""
        for n, own in sources.items():
            self.into[n] = slice(len(self.ends), len(self.ends) + len(own))
            self.ends += [(m, n) for m in own]
        self.inward = len(self.ends)
        """How many links end in this process. They come first."""
        self.ends += outward
        self.numbers = {ends: number for number, ends in enumerate(self.ends)}
        self.rows = np.full(len(self.ends), MISSED)
        self.sizes = np.zeros(len(self.ends), np.int64)
        self._blocks: dict[tuple[int, ...], NDArray[np.int64]] = {}

    def post(self, sender: int, receivers: Iterable[int], row: int, size: int) -> None:
        """Put one message on the links to these receivers."""
        for m in receivers:
            number = self.numbers[sender, m]
            self.rows[number], self.sizes[number] = row, size

    def into_block(self, agents: Sequence[int]) -> NDArray[np.int64]:
        """(G, D): the numbers of the links into these agents, who have equally many."""
        key = tuple(agents)
        if key not in self._blocks:
            self._blocks[key] = np.array([range(self.into[n].start, self.into[n].stop) for n in agents], np.int64)
        return self._blocks[key]
