"""A user's own arrays, checked and brought into one form."""

from collections.abc import Mapping
from typing import Any

import numpy as np
from numpy.typing import NDArray

from byzmesh.core import BadInput
from byzmesh.data.dataset import Dataset, Samples

KEYS = ("x_train", "y_train", "x_test", "y_test")


def as_dataset(found: Any, where: str) -> Dataset | None:
    """From any of the forms in which Python code holds data. None if it is none of them."""
    if isinstance(found, Dataset):
        return found
    if isinstance(found, Mapping):
        found = [found[key] for key in KEYS] if all(key in found for key in KEYS) else None
    if not isinstance(found, tuple | list) or len(found) not in (2, 4):
        return None
    if len(found) == 2 and all(map(_is_part, found)):
        found = [array for part in found for array in _pair(part)]
    arrays = list(map(_array, found))
    if len(arrays) == 2:
        x, y = arrays[0], _labels(arrays[1], f"y in {where}")
        if x.shape[:1] != y.shape:
            raise BadInput(f"{where}: x has the shape {x.shape} and y {y.shape}. Give one label per sample.")
        test = held_apart(y, where)
        arrays = [x[~test], y[~test], x[test], y[test]]
    return from_arrays(dict(zip(KEYS, arrays, strict=True)), where)


def held_apart(y: NDArray[Any], where: str) -> NDArray[np.bool_]:
    """Every fifth sample of each class is for testing: stratified, and the same in every version."""
    test = np.zeros(len(y), bool)
    for label in np.unique(y):
        test[np.flatnonzero(y == label)[4::5]] = True
    if not test.any():
        raise BadInput(f"No class in {where} has five samples, so none can be held out for testing. Give more.")
    return test


def from_arrays(arrays: Mapping[str, NDArray[Any]], where: str) -> Dataset:
    """Check the four arrays named in `KEYS`, and number their classes from 0. Errors name them by `where`."""
    x, x_test = (_features(arrays[key], f"{key} in {where}") for key in ("x_train", "x_test"))
    y, y_test = (_labels(arrays[key], f"{key} in {where}") for key in ("y_train", "y_test"))
    for part, features, labels in (("train", x, y), ("test", x_test, y_test)):
        if len(features) != len(labels):
            advice = "Give one label per sample, with samples along the first axis."
            raise BadInput(f"{where}: x_{part} has {len(features)} samples and y_{part} {len(labels)}. {advice}")
    if x.shape[1:] != x_test.shape[1:] or x.dtype != x_test.dtype:
        raise BadInput(
            f"{where}: training samples are {x.dtype} {x.shape[1:]}, but test samples are "
            f"{x_test.dtype} {x_test.shape[1:]}. Store both alike."
        )
    if y.dtype.kind != y_test.dtype.kind:
        raise BadInput(f"{where}: one of y_train and y_test holds text and the other numbers. Store both alike.")
    names, labels = np.unique(np.concatenate([y, y_test]), return_inverse=True)
    if len(names) < 2:
        raise BadInput(f"{where} holds only one class. Classification needs at least two.")
    labels = labels.astype(np.int64)
    return Dataset(Samples(x, labels[: len(y)]), Samples(x_test, labels[len(y) :]), [str(n) for n in names])


def _features(x: NDArray[Any], where: str) -> NDArray[Any]:
    if x.dtype.kind not in "fiub" or x.ndim == 0 or x.size == 0:
        raise BadInput(f"{where} is {x.dtype} {x.shape}. It must hold numbers, one sample per row.")
    if x.dtype != np.uint8:
        with np.errstate(over="ignore"):
            x = x.astype(np.float32)
        if len(bad := np.argwhere(~np.isfinite(x))):
            raise BadInput(f"{where} is not finite in sample {bad[0][0]}. Drop or fill such samples.")
    if x.ndim in (1, 3):  # a single feature, or grey images
        x = x[:, None]
    elif x.ndim == 4 and x.shape[3] <= 4 < x.shape[1]:  # channels last, as Keras keeps them
        x = x.transpose(0, 3, 1, 2)
    return np.ascontiguousarray(x)


def _labels(y: NDArray[Any], where: str) -> NDArray[Any]:
    if y.ndim == 2 and y.shape[1] == 1:
        y = y[:, 0]
    elif y.ndim == 2 and y.dtype.kind in "fiub" and np.isin(y, (0, 1)).all() and (y.sum(axis=1) == 1).all():
        y = y.argmax(axis=1)
    if y.ndim == 1 and y.dtype.kind in "US":
        return np.char.decode(y, "utf-8", "backslashreplace") if y.dtype.kind == "S" else y
    if y.ndim != 1 or y.dtype.kind not in "fiub" or not (np.isfinite(y).all() and (y % 1 == 0).all()):
        raise BadInput(f"{where} does not hold class labels. Give whole numbers, text or one-hot rows.")
    return y.astype(np.int64)


def _is_part(part: Any) -> bool:
    """A pair (x, y), or a torch Dataset."""
    is_pair = isinstance(part, tuple) and len(part) == 2
    return is_pair or any(kind.__name__ == "Dataset" for kind in type(part).__mro__)


def _pair(part: Any) -> tuple[Any, ...]:
    if isinstance(part, tuple):
        return part
    samples = [part[i] for i in range(len(part))]
    return tuple(np.stack([_array(sample[side]) for sample in samples]) for side in (0, 1))


def _array(thing: Any) -> NDArray[Any]:
    array = np.asarray(thing.detach().cpu().numpy() if hasattr(thing, "detach") else thing)
    return array.astype(str) if array.dtype == object and all(isinstance(each, str) for each in array.flat) else array
