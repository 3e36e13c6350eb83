"""A user's own data, as an .npz with x_train, y_train, x_test and y_test."""

from __future__ import annotations

import zipfile
import zlib
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from agent.errors import BadInput
from agent.learning.data import Dataset, Samples

KEYS = ("x_train", "y_train", "x_test", "y_test")
_SAVE = "Save it with numpy.savez(path, x_train=..., y_train=..., x_test=..., y_test=...)."


def read_npz(path: Path) -> dict[str, NDArray[Any]]:
    try:
        with path.open("rb") as file, np.lib.npyio.NpzFile(file, allow_pickle=False) as archive:
            names = {name.lower(): name for name in archive.files}
            arrays = {key: np.asarray(archive[names[key]]) for key in KEYS if key in names}
    except OSError as error:
        raise BadInput(f"Cannot read the data file {path}: {error.strerror}. Check the path.") from error
    except (zipfile.BadZipFile, zlib.error, EOFError) as error:
        raise BadInput(f"{path} is truncated, or is not an .npz file. {_SAVE}") from error
    except ValueError as error:
        raise BadInput(f"{path} holds an array that cannot be read ({error}). Use numeric arrays.") from error
    if missing := [key for key in KEYS if key not in arrays]:
        raise BadInput(f"{path} lacks {', '.join(missing)}; it holds {', '.join(names) or 'nothing'}. {_SAVE}")
    return arrays


def load_npz(path: Path) -> Dataset:
    arrays = read_npz(path)
    x, x_test = (_features(arrays[key], f"{key} in {path}") for key in ("x_train", "x_test"))
    y, y_test = (_labels(arrays[key], f"{key} in {path}") for key in ("y_train", "y_test"))
    for part, features, labels in (("train", x, y), ("test", x_test, y_test)):
        if len(features) != len(labels):
            raise BadInput(
                f"{path}: x_{part} has {len(features)} samples and y_{part} {len(labels)}. "
                "Give one label per sample, with samples along the first axis."
            )
    if x.shape[1:] != x_test.shape[1:] or x.dtype != x_test.dtype:
        raise BadInput(
            f"{path}: training samples are {x.dtype} {x.shape[1:]}, but test samples are "
            f"{x_test.dtype} {x_test.shape[1:]}. Store both alike."
        )
    if y.dtype.kind != y_test.dtype.kind:
        raise BadInput(f"{path}: one of y_train and y_test holds text and the other numbers. Store both alike.")
    names, labels = np.unique(np.concatenate([y, y_test]), return_inverse=True)
    if len(names) < 2:
        raise BadInput(f"{path} holds only one class. Classification needs at least two.")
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
