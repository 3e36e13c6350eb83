"""The features and the target in what a Dataset's `__getitem__` returns."""

from collections.abc import Iterable, Mapping
from typing import Any

import numpy as np
from numpy.typing import NDArray

from byzmesh.core import BadInput
from byzmesh.data.inputs import MASKS, array_of, as_features, numbers_of

TARGET_KEYS = ("label", "labels", "target", "targets", "y", "class")
BOOKKEEPING_KEYS = ("site", "id", "idx", "index")
SPARE_KEYS = (*BOOKKEEPING_KEYS, *MASKS)
MOST_IDS = 4
CHECKED = 32


def target_keys(keys: Iterable[Any]) -> list[Any]:
    """Those that name a target."""
    return [key for key in keys if str(key).lower() in TARGET_KEYS]


def split_sample(sample: Any, own_model: bool, where: str) -> tuple[NDArray[Any], NDArray[Any]]:
    """Its features and its target."""
    if isinstance(sample, Mapping):
        features, target = _from_dict(sample, where)
    elif isinstance(sample, tuple | list) and len(sample) >= 2:
        features, target = sample[:2]
    else:
        advice = "Return (features, target), or give a DataLoader whose collate_fn makes batches of such samples."
        raise BadInput(f"A sample of {where} is a {type(sample).__name__}. {advice}")
    y = array_of(target)
    if y.dtype == object:
        advice = "Make it a class, a number or one array, which a --loss of your own may take apart."
        raise BadInput(f"The target of a sample of {where} is a {type(target).__name__}. {advice}")
    if has_spare_items(sample) and y.size > 1 and not is_one_hot(y):
        advice = "For several inputs, return ((first, second), target)."
        raise BadInput(f"A sample of {where} has {len(sample)} items, and the second is no label. {advice}")
    return _features(features, own_model, where), y


def has_spare_items(sample: Any) -> bool:
    """Whether something follows its features and its target, such as an index."""
    return isinstance(sample, tuple | list) and len(sample) > 2


def is_one_hot(y: NDArray[Any]) -> bool:
    """Whether a sample's target is a row of zeros with a single 1."""
    return bool(y.ndim == 1 and np.count_nonzero(y) == 1 == y.max())


def spread(size: int) -> list[int]:
    """A few rows from all over a Dataset of this size."""
    return sorted({(2 * n + 1) * size // (2 * CHECKED) for n in range(CHECKED)})


def _from_dict(sample: Mapping[Any, Any], where: str) -> tuple[Any, Any]:
    targets = target_keys(sample)
    keys = [key for key in sample if key not in (*targets, *BOOKKEEPING_KEYS) and not isinstance(sample[key], str)]
    if len(targets) != 1 or MASKS.keys() >= set(keys):
        raise BadInput(
            f"A sample of {where} has the keys {', '.join(map(str, sample))}, and it is not plain which are "
            "its features and its target. Return (features, target), or only those and call the target label."
        )
    features = sample[keys[0]] if len(keys) == 1 else {key: sample[key] for key in keys}
    return features, sample[targets[0]]


def _features(features: Any, own_model: bool, where: str) -> NDArray[Any]:
    if not _are_several(features, own_model):
        return numbers_of(features, f"A sample of {where}")
    named = features.items() if isinstance(features, Mapping) else enumerate(features)
    inputs = {name: numbers_of(value, f"The input {name} of a sample of {where}") for name, value in named}
    return as_features(inputs, 0, own_model, where)


def _are_several(features: Any, own_model: bool) -> bool:
    """Parts of one shape make one array in a list, for a built-in model, and where they are a row of plain numbers."""
    if not isinstance(features, Mapping | tuple | list) or not features:
        return False
    if isinstance(features, Mapping) or (own_model and isinstance(features, tuple) and not _is_row(features)):
        return True
    return array_of(features).dtype == object


def _is_row(features: tuple[Any, ...]) -> bool:
    """A few whole numbers are rather ids, such as those of a user and an item."""
    if not all(isinstance(each, int | float | np.number) for each in features):
        return False
    return len(features) > MOST_IDS or all(isinstance(each, float | np.floating) for each in features)
