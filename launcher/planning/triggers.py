"""Fit the trigger that a run's attacks declare to its data."""

import itertools
import math
from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from attacks.registry import ATTACKS
from byzmesh.core import BadInput, PluginFailed, as_tensor, unknown
from byzmesh.core.plugins import Choice, blamed, settled_options
from byzmesh.data.dataset import Dataset
from byzmesh.learning.triggers import Patch, StoredTrigger, Trigger
from launcher.config.experiment import Experiment
from launcher.config.inputs import choices_for
from launcher.planning.learning import Learning, trial_numerics
from launcher.planning.neighbourhoods import traits

PARTS, STRIP, GAP = 4, 4, 2
MOST_SAMPLES = 1000
"""Among so many the largest values are sought."""


def trigger_of(given: Experiment, learning: Learning) -> StoredTrigger | None:
    """Also without attackers: such a run shows how often the trigger works by itself."""
    attacks = [attack for attack in choices_for(given, "attack") if traits(attack).trigger]
    if not attacks:
        return None
    if learning.dataset.task_name != "classification" or "accuracy" not in learning.metrics:
        raise BadInput(f"The attack {attacks[0].name} needs a model that predicts classes. Use another --attack.")
    if not learning.dataset.task.is_one_array:
        found = f"The attack {attacks[0].name} stamps one tensor of features, and this data has several inputs or a"
        raise BadInput(f"{found} collate_fn. Use another --attack.")
    first, *others = (_fitted(attack, learning.dataset) for attack in attacks)
    if any(other != first for other in others):
        raise BadInput("These attacks have different triggers or targets, and a run measures one. Make them agree.")
    return first


def _fitted(attack: Choice, dataset: Dataset) -> StoredTrigger:
    settled = ATTACKS.own_options(Choice(attack.name, settled_options(ATTACKS, attack), attack.code))
    with blamed("trigger of", attack.name, refusing=True):
        declared = Trigger.declared(traits(attack).trigger, settled)
    target = _output_of(declared.target, dataset.class_names, attack.name)
    if (dataset.test.y == target).all():
        raise BadInput(f"All test samples are of the class that {attack.name} aims at. Give it another target.")
    if declared.stamp is None:
        return StoredTrigger(target, _patch(dataset, declared.features))
    stored = StoredTrigger(target, attack=Choice(attack.name, settled, attack.code))
    x = dataset.task.features(dataset.train[:4].loaded().x)
    try:
        with trial_numerics():
            stored.loaded().stamp(as_tensor(x))  # type: ignore[misc]
    except PluginFailed as error:
        raise BadInput(str(error)) from error
    return stored


def _output_of(target: int | str, names: list[str], attack: str) -> int:
    """Text is a class's name. Where no name is a number, it may also be an output's."""
    if isinstance(target, str):
        for spelled in (str, str.lower):
            if spelled(target) in (known := list(map(spelled, names))):
                return known.index(spelled(target))
        target = int(target) if target.isdecimal() and not any(map(str.isdecimal, names)) else target
    if isinstance(target, str) or target not in range(len(names)):
        raise BadInput(f"The data has no class {target} for {attack}. Make its target one of {', '.join(names[:20])}.")
    return int(target)


def _patch(dataset: Dataset, features: Sequence[str]) -> Patch:
    task = dataset.task
    rows = slice(None, None, -(-len(dataset.train) // MOST_SAMPLES))
    largest = task.features(dataset.train[rows].loaded().x).max(axis=0)
    if largest.ndim > 1 and not features:
        return _strips(largest if largest.ndim > 2 else largest[None])
    names = dataset.encoding.feature_names if dataset.encoding else dataset.feature_names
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
