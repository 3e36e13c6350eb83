"""Tell by their values whether the rows of a batch are this agent's samples, or those of other agents."""

from typing import Any, Literal

import numpy as np
from numpy.typing import NDArray

from agent.script.parts import rows_of
from byzmesh.data.dataset import Indices
from byzmesh.data.inputs import array_of

Owner = Literal["own", "others", "unknown"]
Keys = NDArray[np.uint64]
MOST_ENTRIES = 256
"""Of a longer row, so many are read."""
LONG = 64
"""A row of so many entries is known by their order alone, which survives scaling, such as a division by 255."""
CHUNK = 2**20
_FACTORS = np.random.default_rng(0).integers(2**64, size=MOST_ENTRIES, dtype=np.uint64) | np.uint64(1)


class KnownRows:
    """Holds a key for each sample, and none of the data."""

    def __init__(self) -> None:
        self._all: list[Keys] = []
        self._own: list[Keys] = []

    def add(self, array: Any, own: Indices) -> None:
        """Arrays of labels or ids are left out, since a script may well draw those at random."""
        first = _real_numbers(rows_of(array, slice(1)))
        if first is None or (first.size == 1 and first.round() == first):
            return
        step = max(1, CHUNK // first.size)
        chunks = (rows_of(array, slice(start, start + step)) for start in range(0, len(array), step))
        keys = np.concatenate([_keys(array_of(chunk)) for chunk in chunks])
        distinct = np.unique(keys)
        if 2 * len(distinct) > len(keys):
            self._all.append(distinct)
            self._own.append(np.unique(keys[own]))

    def owner(self, batch: Any) -> Owner:
        """It is `unknown` unless all its rows are known samples, and `others` if any is not this agent's."""
        if (values := _real_numbers(batch)) is None:
            return "unknown"
        keys = _keys(values)
        if _are_among(keys, self._own):
            return "own"
        return "others" if _are_among(keys, self._all) else "unknown"


def _real_numbers(rows: Any) -> NDArray[Any] | None:
    try:
        array = array_of(rows)
    except (TypeError, RuntimeError):  # NumPy lacks some of torch's types
        return None
    return array if array.dtype.kind in "fiub" and array.size else None


def _keys(array: NDArray[Any]) -> Keys:
    rows = array.reshape(len(array), -1)
    width = rows.shape[1]
    with np.errstate(over="ignore"):
        values = rows[:, :: -(-width // MOST_ENTRIES)].astype(np.float32)
    if width < LONG:
        codes = values.view(np.uint32)
    else:
        codes = (values[:, 1:] > values[:, :-1]) + np.uint32(2) * (values[:, 1:] < values[:, :-1])
    keys: Keys = codes.astype(np.uint64) @ _FACTORS[: codes.shape[1]] + np.uint64(width)
    return keys


def _are_among(keys: Keys, sorted_sets: list[Keys]) -> bool:
    found = np.zeros(len(keys), bool)
    for each in sorted_sets:
        found |= np.searchsorted(each, keys, "right") > np.searchsorted(each, keys, "left")
    return bool(found.all())
