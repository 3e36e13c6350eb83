"""Columns of a table that may only number its rows."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

_LEAST_ROWS = 5
_LEAST_EXPECTED_REPEATS = 8
"""Measurements that should repeat so often all differ in one table of 3,000."""


def counts_rows(values: NDArray[Any]) -> bool:
    """Whether they are whole numbers that go on by one step, or that lie too close for chance to keep them apart.

    The second finds row numbers after rows were shuffled, sorted or dropped.
    """
    if (values[:100] % 1 > 0).any():
        return False
    values = values[~np.isnan(values)]
    if len(values) < _LEAST_ROWS or (values % 1).any():
        return False
    steps = np.diff(values)
    step = np.median(steps)
    if step and (steps == step).mean() >= 0.99:  # files that were joined start to count again
        return True
    gaps = np.diff(np.sort(values))
    expected_repeats = len(values) ** 2 / (2 * (np.ptp(values) + 1))
    return bool(gaps.all() and expected_repeats >= _LEAST_EXPECTED_REPEATS)
