"""Recognize a data set's samples in any array, whatever its type and whichever of them it holds."""

from __future__ import annotations

from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
from numpy.typing import NDArray

from byzmesh.data.dataset import Dataset

WIDTH = 8
CHUNK = 2**20
SIEVE = 4_194_301


@dataclass(frozen=True)
class Marks:
    """A hash of a few neighbouring values of each sample."""

    strips: NDArray[np.float32]

    @classmethod
    def of(cls, dataset: Dataset) -> list[Marks]:
        """Those of each input as the user gave it. Of a lazy set, only the first few samples are known."""
        return list(map(cls, dataset.strips or (strips_of([x]) for x in dataset.inputs)))

    @property
    def width(self) -> int:
        """How many values of each sample are hashed."""
        return int(self.strips.shape[1])

    @cached_property
    def hashes(self) -> NDArray[np.uint64]:
        """They are worked out only if there is an array that is long enough to hold a sample."""
        strips = self.strips
        distinct = 1 + np.count_nonzero(np.diff(np.sort(strips), axis=1), axis=1)
        # A few round numbers, such as an image's border, would be found anywhere.
        thousandths = strips.astype(np.float64) * 1000
        has_long_fraction = (np.abs(thousandths - thousandths.round()) > 0.01).any(axis=1)
        is_varied = distinct >= np.where((strips % 1 == 0).all(axis=1) & (np.abs(strips) < 10).all(axis=1), 5, 3)
        is_telling = has_long_fraction | is_varied
        return np.unique(_hashes(list(strips[is_telling].T)))

    @cached_property
    def _sieve(self) -> NDArray[np.bool_]:
        """It spares the search nearly all of a large model's weights."""
        sieve = np.zeros(SIEVE, bool)
        sieve[self.hashes % SIEVE] = True
        return sieve

    def are_in(self, array: NDArray[Any]) -> bool:
        """Whether it holds any of the samples, as rows or as columns."""
        layouts = [array, array.T] if array.ndim == 2 else [array]
        for values in (_as_float32(layout).ravel() for layout in layouts):
            for start in range(0, len(values) - self.width + 1, CHUNK):
                chunk = values[start : start + CHUNK + self.width - 1]
                windows = np.lib.stride_tricks.sliding_window_view(chunk, self.width)
                hashes = _hashes(list(windows.T))
                if np.isin(hashes[self._sieve[hashes % SIEVE]], self.hashes).any():
                    return True
        return False


def strips_of(parts: list[NDArray[Any]]) -> NDArray[np.float32]:
    """The same few columns of all parts: those that vary most."""
    first = _as_float32(parts[0][:256])
    first = np.sort(first.reshape(len(first), -1), axis=0)
    width = min(WIDTH, first.shape[1])
    variety = np.count_nonzero(first[1:] != first[:-1], axis=0)
    start = int(np.convolve(variety, np.ones(width), "valid").argmax())
    places = np.unravel_index(np.arange(start, start + width), parts[0].shape[1:] or (1,))
    columns: tuple[Any, ...] = (slice(None), *places)
    return np.concatenate([_as_float32(part[columns] if part.ndim > 1 else part[:, None]) for part in parts])


def _as_float32(array: NDArray[Any]) -> NDArray[np.float32]:
    with np.errstate(over="ignore"):
        return np.nan_to_num(array.astype(np.float32), posinf=0, neginf=0).clip(-1e30, 1e30)


def _hashes(columns: list[NDArray[np.float32]]) -> NDArray[np.uint64]:
    total = np.zeros(len(columns[0]), np.uint64)
    for column in columns:
        total = total * np.uint64(0x9E3779B97F4A7C15) + column.view(np.uint32)
    return total
