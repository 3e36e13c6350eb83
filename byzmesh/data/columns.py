"""From a table's columns to a model's features."""

import math
import warnings
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any, Literal

import numpy as np
from numpy.typing import NDArray

from byzmesh.core import BadInput
from byzmesh.core.text import gist
from byzmesh.data.entries import MISSING, category_of, is_number, lacks_number, normalized, plain
from byzmesh.data.units import Units, moments

Missing = Literal["refuse", "drop", "mean", "median", "mode", "zero"]
_ENTRIES_AT_ONCE = 2**18
_UNSEEN = -1


@dataclass(frozen=True)
class Encoding:
    """What was learned of the columns from the training rows. A plan stores it as JSON."""

    names: list[str]
    means: list[float] = field(default_factory=list)
    """Of each column, as are the deviations. Both are empty if the columns are not normalized."""
    deviations: list[float] = field(default_factory=list)
    categories: dict[str, dict[str, int]] = field(default_factory=dict)
    """For each column of text, its categories in the order of their features, with the parser's number for each."""
    fills: list[float] = field(default_factory=list)
    """What stands in for a missing value in each column. Empty if none may be missing."""
    headed: bool = True
    """Without a header, the names are the columns' numbers from 1."""

    @property
    def feature_names(self) -> list[str]:
        """A column of text gives one feature per category, such as `city=Paris`."""
        names = []
        for name in self.names:
            names += [f"{name}={each}" for each in self.categories[name]] if name in self.categories else [name]
        return names

    @property
    def feature_units(self) -> Units:
        """The mean and the deviation by which each feature was standardized: 0 and 1 if it was not."""
        widths = self._widths
        means = np.repeat(self.means or [0.0] * len(widths), widths)
        deviations = np.repeat(self.deviations or [1.0] * len(widths), widths)
        return Units(means.tolist(), deviations.tolist())

    def encode(self, x: NDArray[Any]) -> NDArray[np.float32]:
        """The features of rows as the parser gave them."""
        if not (self.means or self.categories or self.fills):
            return np.asarray(x, np.float32)
        starts = np.cumsum([0, *self._widths])
        numeric = np.flatnonzero([name not in self.categories for name in self.names])
        features = np.zeros((len(x), starts[-1]), np.float32)
        step = max(1, _ENTRIES_AT_ONCE // starts[-1])
        for first in range(0, len(x), step):
            rows, out = x[first : first + step], features[first : first + step]
            if self.fills:
                rows = np.where(np.isnan(rows), np.array(self.fills, rows.dtype), rows)
            scaled = (rows - np.array(self.means)) / np.array(self.deviations) if self.means else rows
            out[:, starts[numeric]] = scaled[:, numeric]
            for column, codes in self._codes.items():
                out[:, starts[column] : starts[column + 1]] = rows[:, [column]] == codes
        return features

    def features_of(self, rows: Any) -> NDArray[np.float32]:
        """The features of a DataFrame, of a list of dicts, or of rows that hold just the feature columns, in order."""
        columns = self._columns_of(rows)
        x = np.empty((len(columns[0]), len(self.names)))
        for place, (name, entries) in enumerate(zip(self.names, columns, strict=True)):
            if name not in self.categories:
                x[:, place] = _numbers(entries, name)
                continue
            x[:, place] = _codes_of(entries, self.categories[name])
            unseen = np.flatnonzero(x[:, place] == _UNSEEN)
            if len(unseen):
                warnings.warn(
                    f"No training row had {str(entries[unseen[0]])[:30]!r} in the column {name!r}. "
                    f"{len(unseen)} row(s) count as having none of its categories, so their predictions may be "
                    "far off.",
                    stacklevel=2,
                )
        if not self.fills and np.isnan(x).any():
            row, column = np.argwhere(np.isnan(x))[0]
            raise BadInput(
                f"Row {row} has no value in the column {self.names[column]!r}, and this run did not learn "
                "to fill any. Fill it in, or train with missing=mean."
            )
        return self.encode(x)

    @property
    def _widths(self) -> list[int]:
        return [len(self.categories[name]) if name in self.categories else 1 for name in self.names]

    @cached_property
    def _codes(self) -> dict[int, NDArray[Any]]:
        known = self.categories
        return {place: np.array([*known[name].values()]) for place, name in enumerate(self.names) if name in known}

    def _columns_of(self, rows: Any) -> list[Sequence[Any]]:
        if hasattr(rows, "columns"):
            return [_entries(rows[key]) for key in self._keys_in(list(rows.columns))]
        if isinstance(rows, list | tuple) and rows and all(isinstance(row, Mapping) for row in rows):
            keys = self._keys_in(list(dict.fromkeys(key for row in rows for key in row)))
            return [[row.get(key) for row in rows] for key in keys]
        table = np.array(rows.tolist() if hasattr(rows, "tolist") else rows, object)
        if table.ndim == 1 and len(self.names) == 1:
            table = table[:, None]
        if table.ndim != 2 or table.shape[1] != len(self.names):
            raise BadInput(
                f"The rows have the shape {table.shape}, but each must hold {len(self.names)} values: "
                f"{', '.join(self.names[:30])}. Give a list of such rows, a list of dicts, or a DataFrame."
            )
        return [column.tolist() for column in table.T]

    def _keys_in(self, given: list[Any]) -> list[Any]:
        if given == list(range(len(self.names))):  # as pandas numbers columns that have no names
            return given
        keys = {normalized(str(key)).lower(): key for key in given}
        if given == list(range(len(given))) and not self.headed:
            keys = {str(key + 1): key for key in given}
        if lacking := [name for name in self.names if name.lower() not in keys]:
            raise BadInput(f"The rows lack the column {lacking[0]!r}. The model takes {', '.join(self.names[:30])}.")
        return [keys[name.lower()] for name in self.names]


@dataclass(frozen=True)
class Columns:
    """The feature columns of a table, and what the user asked to be done with them."""

    names: list[str]
    categories: dict[str, list[str]] = field(default_factory=dict)
    """For each column of text, the categories that the numbers 0, 1, ... in it stand for."""
    missing: Missing = "refuse"
    headed: bool = True

    def fit(self, x: NDArray[Any], normalize: bool) -> Encoding:
        """Take the categories and the statistics from these rows."""
        categories = {}
        for name, column in zip(self.names, x.T, strict=True):
            if name in self.categories:
                codes = np.unique(column[~np.isnan(column)]).astype(int).tolist()
                categories[name] = {self.categories[name][code]: code for code in codes}
        fills = [] if self.missing in ("refuse", "drop") else list(map(self._fill, self.names, x.T))
        encoding = Encoding(self.names, categories=categories, fills=fills, headed=self.headed)
        if not normalize:
            return encoding
        means, deviations = _moments(x, fills)
        if self.missing == "mean" and x.dtype == np.float64:  # so that a filled entry becomes 0, and not nearly that
            means = np.array(fills)
        text = [name in categories for name in self.names]
        means[text], deviations[text] = 0, 1
        return replace(encoding, means=means.tolist(), deviations=deviations.tolist())

    def _fill(self, name: str, column: NDArray[Any]) -> float:
        if self.missing == "zero":
            return float(_UNSEEN if name in self.categories else 0)
        if not len(values := column[~np.isnan(column)].astype(np.float64)):
            raise BadInput(f"No training row has a value in the column {name!r}. Leave it out with ignore={name}.")
        if self.missing == "mode" or name in self.categories:
            found, counts = np.unique(values, return_counts=True)
            return float(found[counts.argmax()])
        return float(values.mean() if self.missing == "mean" else np.median(values))


def _moments(x: NDArray[Any], fills: list[float]) -> tuple[NDArray[np.float64], NDArray[np.float64]]:
    """A few columns at a time, to save memory. Never one alone, which NumPy would sum in another order."""
    means, deviations = np.empty((2, x.shape[1]))
    for group in np.array_split(np.arange(x.shape[1]), min(16, max(1, x.shape[1] // 2))):
        some = x.take(group, axis=1)
        if fills:
            some = np.where(np.isnan(some), np.array(fills, x.dtype)[group], some)
        means[group], deviations[group] = moments(some)
    return means, deviations


def _entries(series: Any) -> list[Any]:
    return [None if absent else entry for entry, absent in zip(series.tolist(), series.isna(), strict=True)]


def _numbers(entries: Sequence[Any], name: str) -> list[float]:
    values = []
    for row, entry in enumerate(entries):
        text = "" if entry is None else plain(str(float(entry) if isinstance(entry, np.floating) else entry))
        if lacks_number(text):
            values.append(math.nan)
        elif is_number(text) and "," not in text and abs(float(text)) < 3.4e38:
            values.append(float(text))
        else:
            raise BadInput(f"Row {row} has {str(entry)[:30]!r} in the column {name!r}. Give a plain, finite number.")
    return values


def _codes_of(entries: Sequence[Any], known: dict[str, int]) -> list[float]:
    """Another spelling of a known category is that category, and not an unseen one."""
    alike = {_likeness(text): code for text, code in known.items()}

    def code_of(text: str) -> float:
        if text in known:
            return known[text]
        return math.nan if MISSING.fullmatch(text) else alike.get(_likeness(text), _UNSEEN)

    return [math.nan if entry is None else code_of(category_of(str(entry))) for entry in entries]


def _likeness(text: str) -> float | str:
    return float(plain(text).replace(",", ".")) if is_number(text) else gist(text)
