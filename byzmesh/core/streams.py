"""Random streams, keyed so that no draw depends on timing, on the transport or on an earlier draw."""

from __future__ import annotations

import zlib
from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np
from numpy.typing import NDArray

BLOCK = 128


def stream(seed: int, purpose: str, *keys: int) -> np.random.Generator:
    return np.random.default_rng(np.random.SeedSequence(seed, spawn_key=(zlib.crc32(purpose.encode()), *keys)))


class Draws:
    """One draw per round, made a block at a time, since making a stream costs as much as a small step."""

    def __init__(
        self, draw: Callable[[np.random.Generator, int], NDArray[Any]], seed: int, purpose: str, *keys: int
    ) -> None:
        self._draw, self._stream = draw, partial(stream, seed, purpose, *keys)
        self._block = -1

    def __getitem__(self, k: int) -> Any:
        block, offset = divmod(k, BLOCK)
        if block != self._block:
            self._block, self._values = block, self._draw(self._stream(block), BLOCK)
        return self._values[offset]
