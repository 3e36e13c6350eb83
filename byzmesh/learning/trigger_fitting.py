"""Fit the trigger that an attack declares to the data: its target's number, and the built-in patch."""

import itertools
import math
from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from byzmesh.core import BadInput, unknown
from byzmesh.learning.triggers import Patch

PARTS, STRIP, GAP = 4, 4, 2
MOST_SAMPLES = 1000
"""Among so many the largest values are sought."""


def examined_rows(samples: int) -> slice:
    """Those of so many samples among which the largest values are sought."""
    return slice(None, None, -(-samples // MOST_SAMPLES))


def output_of(target: int | str, names: list[str], attack: str) -> int:
    """Text is a class's name. Where no name is a number, it may also be an output's."""
    if isinstance(target, str):
        for spelled in (str, str.lower):
            if spelled(target) in (known := list(map(spelled, names))):
                return known.index(spelled(target))
        target = int(target) if target.isdecimal() and not any(map(str.isdecimal, names)) else target
    if isinstance(target, str) or target not in range(len(names)):
        raise BadInput(f"The data has no class {target} for {attack}. Make its target one of {', '.join(names[:20])}.")
    return int(target)


def patch_of(samples: NDArray[Any], features: Sequence[str], names: Sequence[str] = ()) -> Patch:
    """Strips on an image, or else the `features` of those `names`. It sets the largest values of these samples."""
    largest = samples.max(axis=0)
    if largest.ndim > 1 and not features:
        return _strips(largest if largest.ndim > 2 else largest[None])
    names = names or [str(number + 1) for number in range(largest.size)]
    lowered = [name.lower() for name in names]
    for name in (name for name in features if name.strip().lower() not in lowered):
        raise unknown("feature", name, names[:1000], " for the trigger")
    places = [lowered.index(name.strip().lower()) for name in features]
    return Patch([[(at, float(largest.flat[at]))] for at in places or range(min(PARTS, math.ceil(len(names) / 4)))])


def _strips(largest: NDArray[Any]) -> Patch:
    """Two beside each other in the first row, and two in the fourth. Smaller images get shorter strips."""
    # Only a user's model takes images with their channels last.
    last = largest.ndim == 3 and largest.shape[2] <= 4 < largest.shape[0]
    places: NDArray[Any] = np.arange(largest.size).reshape(largest.shape)
    if last:
        places = np.moveaxis(places, -1, 0)
        largest = np.moveaxis(largest, -1, 0)
    height, width = largest.shape[-2:]
    places = places.reshape(-1, height, width)
    brightest = largest.reshape(-1, height * width).max(axis=1)
    length = max(1, min(STRIP, width // 2))
    rows = (0, min(1 + GAP, height - 1))
    columns = (0, min(length + GAP, width - length))
    parts = []
    for row, column in itertools.product(rows, columns):
        strip = []
        for plane, value in zip(places, brightest, strict=True):
            strip += [(int(at), float(value)) for at in plane[row, column : column + length]]
        parts.append(strip)
    return Patch(parts)
