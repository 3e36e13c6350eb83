"""What `normalize` does to a data set: the statistics come from the rows that are trained on alone."""

from dataclasses import replace
from typing import Literal

import numpy as np

from byzmesh.core import BadInput
from byzmesh.data.columns import Columns
from byzmesh.data.dataset import Dataset, Indices, Samples, Source
from byzmesh.data.units import Units

Normalize = bool | Literal["features"] | None
"""None leaves it to the kind of data."""


def scales_targets(normalize: Normalize, source: Source) -> bool:
    """A user's model or loss may be written for the targets' own units, so it gets those."""
    return normalize in (None, True) and not (source.own_model or source.own_loss)


def scales_features(normalize: Normalize, dataset: Dataset, is_table: bool, source: Source) -> bool:
    """By default those of a table, and those of a frame for a built-in model, unless the user scales them otherwise."""
    if normalize is not None:
        return bool(normalize)
    is_frame = not all(map(str.isdigit, dataset.feature_names)) and not source.own_model
    is_scaled = (dataset.mean, dataset.std) != (0, 1) or bool(dataset.pixels)
    return (is_table or is_frame) and not is_scaled


def columns_of(dataset: Dataset, name: str) -> Columns:
    """Those of features that are not a table's, for `normalize`."""
    x = dataset.train.x
    if dataset.task_name == "language":
        raise BadInput(f"The samples of {name} are tokens, which cannot be scaled. Leave normalize= out.")
    if dataset.train.drawer or x.ndim > 2:
        raise BadInput(
            f"The samples of {name} are not flat rows that are held in memory, so they cannot be normalized by column. "
            "Leave normalize= out. The options mean= and std= scale all features alike."
        )
    names = dataset.feature_names or [str(n + 1) for n in range(x[0].size)]
    return Columns(names, headed=bool(dataset.feature_names))


def with_features_encoded(
    dataset: Dataset, columns: Columns, normalize: bool, held_out: Indices, dtype: str
) -> Dataset:
    """Turn categories into features, fill missing values, and perhaps standardize, all from numbers in this `dtype`."""
    train, test = (part.x.reshape(len(part), -1).astype(dtype, copy=False) for part in (dataset.train, dataset.test))
    encoding = columns.fit(np.delete(train, held_out, axis=0) if len(held_out) else train, normalize)
    return replace(
        dataset,
        train=replace(dataset.train, x=encoding.encode(train)),
        test=replace(dataset.test, x=encoding.encode(test)),
        encoding=encoding,
    )


def with_targets_standardized(dataset: Dataset, held_out: Indices) -> Dataset:
    """A regression whose targets are still in float64."""
    assert dataset.targets
    units = Units.of(np.delete(dataset.train.y, held_out, axis=0))
    targets = replace(dataset.targets, units=units)

    def standardized(part: Samples) -> Samples:
        drawer = part.drawer and replace(part.drawer, recipe=replace(part.drawer.recipe, targets=targets))
        return replace(part, y=units.standardized(part.y), drawer=drawer)

    return replace(dataset, train=standardized(dataset.train), test=standardized(dataset.test), targets=targets)
