"""Random streams, keyed so that no draw depends on timing, on the transport or on an earlier draw."""

import zlib
from collections.abc import Callable
from functools import lru_cache, partial
from typing import Any

import numpy as np

BLOCK = 128


def stream(seed: int, purpose: str, *keys: int) -> np.random.Generator:
    """A generator that follows from the seed, the purpose and the keys alone."""
    return np.random.default_rng(np.random.SeedSequence(seed, spawn_key=(zlib.crc32(purpose.encode()), *keys)))


@lru_cache(maxsize=1024)  # a searched attack runs its victims' rule many times in a round
def spawned_seed(seed: int, purpose: str, *keys: int) -> int:
    """The seed that `seed_from` gives for a new `stream`, at a third of the cost, since that stream is never made."""
    child = np.random.SeedSequence(seed, spawn_key=(zlib.crc32(purpose.encode()), *keys, 0))
    return int(np.random.PCG64(child).random_raw()) >> 1


def field_stream(seed: int, purpose: str, field: str, *keys: int) -> np.random.Generator:
    """A stream for one field of a message, by its `Profile.stream_of`."""
    return stream(seed, f"{purpose}/{field}" if field else purpose, *keys)


class Draws:
    """One draw per round, made a block at a time, since making a stream costs as much as a small step."""

    def __init__(self, draw: Callable[[np.random.Generator, int], Any], seed: int, purpose: str, *keys: int) -> None:
        self._draw, self._stream = draw, partial(stream, seed, purpose, *keys)
        self._blocks: dict[int, tuple[int, Any]] = {}

    def at(self, k: int, repeat: int = 0) -> Any:
        """The draw of round k. Each `repeat` of a round gets another."""
        block, offset = divmod(k, BLOCK)
        if (held := self._blocks.get(repeat)) is None or held[0] != block:
            held = self._blocks[repeat] = block, self.block(block, repeat)
        return held[1][offset]

    def block(self, number: int, repeat: int = 0) -> Any:
        """The draws of `BLOCK` rounds, from round number·BLOCK on."""
        rng = self._stream(number, repeat) if repeat else self._stream(number)
        return self._draw(rng, BLOCK)
