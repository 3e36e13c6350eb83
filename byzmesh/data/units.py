"""Means and deviations, and the way between a regression's standardized targets and the user's units."""

from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

_ROUNDING = 4 * float(np.finfo(np.float64).eps)
_FAR_FROM_ZERO = 100
"""With a mean of so many deviations, float32 still resolves a hundred-thousandth of a deviation."""


def moments(values: NDArray[Any]) -> tuple[NDArray[np.float64], NDArray[np.float64]]:
    """The mean and the deviation of each column. A constant column has the deviation 1, and so becomes zeros."""
    # Sums of float32 values lose next to nothing in float64. Those of float64 values far from 0 would.
    origin = values[0] if values.dtype == np.float64 else 0
    centred = values - origin
    means, deviations = origin + centred.mean(axis=0, dtype=np.float64), centred.std(axis=0, dtype=np.float64)
    return means, np.where(deviations > _ROUNDING * abs(means), deviations, 1)


@dataclass(frozen=True)
class Units:
    """A model is trained on (y − mean)/deviation, with one mean and one deviation for each of its outputs."""

    means: list[float]
    deviations: list[float]

    @classmethod
    def of(cls, y: NDArray[Any]) -> "Units":
        """Those of these targets."""
        means, deviations = moments(y.reshape(len(y), -1))
        return cls(means.tolist(), deviations.tolist())

    @property
    def dtype(self) -> str:
        """The narrowest type that holds values in the user's units without losing their differences."""
        far = np.abs(self.means) > _FAR_FROM_ZERO * np.array(self.deviations)
        return "float64" if far.any() else "float32"

    def standardized(self, y: NDArray[Any]) -> NDArray[np.float32]:
        """Targets in the user's units, as a model is trained on them."""
        scaled = (y.reshape(len(y), len(self.means)) - np.array(self.means)) / np.array(self.deviations)
        return np.asarray(scaled, np.float32).reshape(y.shape)

    def restored(self, y: NDArray[Any]) -> NDArray[Any]:
        """Standardized targets in the user's units."""
        values = y.reshape(len(y), len(self.means)) * np.array(self.deviations) + np.array(self.means)
        return np.asarray(values, self.dtype).reshape(y.shape)
