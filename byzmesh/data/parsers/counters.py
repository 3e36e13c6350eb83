"""Columns of a table that may only number its rows."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from byzmesh.core import BadInput

_LEAST_ROWS = 5
_LEAST_EXPECTED_REPEATS = 8
"""Measurements that should repeat so often all differ in one table of 3,000."""


def check_frame(x: NDArray[Any], names: list[str]) -> None:
    """Refuse a frame with such a column. Columns that are only numbered come from an array, which is taken as it is."""
    if len(names) < 2 or all(map(str.isdigit, names)):
        return
    for name, values in zip(names, x.T, strict=True):
        if counts_rows(values.astype(np.float64)):
            raise BadInput(
                f"The column {name!r} of the frame counts like row numbers. Leave it out with "
                f"frame.drop(columns={name!r}), or to train on it, give frame.to_numpy()."
            )


def counts_rows(values: NDArray[Any]) -> bool:
    """Whether they are whole numbers that go on by one step, or that lie too close for chance to keep them apart.

    The second finds row numbers after rows were shuffled, sorted or dropped, or a few were copied.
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
    repeats = len(values) - len(np.unique(values))
    expected_repeats = len(values) ** 2 / (2 * (np.ptp(values) + 1))
    return bool(expected_repeats >= _LEAST_EXPECTED_REPEATS and 50 * repeats <= min(expected_repeats, len(values)))
