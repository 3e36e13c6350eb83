"""A data set in memory, and the samples that one agent or reader holds."""

from __future__ import annotations

import hashlib
from collections.abc import Callable
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from byzmesh.core import BadInput
from byzmesh.core.files import replacing

Indices = NDArray[np.int64]
Floats = NDArray[np.float64]
Progress = Callable[[str, int, int | None], None]


@dataclass(frozen=True)
class Source:
    """Where to look for data, and whom to tell about a download (file name, bytes so far, total)."""

    folder: Path | None = None
    progress: Progress | None = field(default=lambda name, done, total: None)
    """None forbids downloads."""
    seed: int = 0
    wanted: int = 0
    """For data that is drawn and not stored: how many training samples the run will deal out."""


@dataclass(frozen=True)
class Samples:
    """Features as they are stored (uint8 or float32), and labels from 0."""

    x: NDArray[Any]
    y: Indices

    def __len__(self) -> int:
        return len(self.y)

    def __getitem__(self, rows: Indices | slice) -> Samples:
        return Samples(self.x[rows], self.y[rows])

    def class_counts(self, rows: Indices | slice, classes: int) -> list[int]:
        """How many of these rows belong to each class."""
        counts: list[int] = np.bincount(self.y[rows], minlength=classes).tolist()
        return counts

    def save(self, folder: Path) -> None:
        """Write x.npy and y.npy to a folder, for `mapped` to read."""
        folder.mkdir(parents=True, exist_ok=True)
        for name, array in (("y", self.y), ("x", self.x)):
            with replacing(folder / f"{name}.npy") as file:
                # np.save would hide why a write failed, and a full disk must be recognized.
                np.lib.format.write_array_header_1_0(file, np.lib.format.header_data_from_array_1_0(array))
                file.write(array.tobytes("F" if np.isfortran(array) else "C"))

    @classmethod
    def mapped(cls, folder: Path) -> Samples:
        """Map the features, so that all processes that read them share one copy."""
        return cls(np.asarray(np.load(folder / "x.npy", mmap_mode="r")), np.load(folder / "y.npy"))


@dataclass(frozen=True)
class Task:
    """What a model must know about the data."""

    shape: list[int]
    classes: int
    scale: float
    shift: float

    def features(self, stored: NDArray[Any], out: NDArray[np.float32] | None = None) -> NDArray[np.float32]:
        """Stored features as the model sees them."""
        if out is None:
            out = np.empty(stored.shape, np.float32)
        out[...] = stored
        if self.scale != 1:
            out *= self.scale
        if self.shift:
            out += self.shift
        return out


@dataclass(frozen=True)
class Dataset:
    """A training set and a test set. The model sees (x − mean)/std, with uint8 features first divided by 255."""

    train: Samples
    test: Samples
    class_names: list[str]
    mean: float = 0.0
    std: float = 1.0
    notes: list[str] = field(default_factory=list)
    """What the user should know about how it was read."""

    @property
    def task(self) -> Task:
        """The samples' shape, the number of classes and the scaling of the features."""
        unit = 255 if self.train.x.dtype == np.uint8 else 1
        shape = list(self.train.x.shape[1:])
        return Task(shape, len(self.class_names), 1 / (unit * self.std), -self.mean / self.std)

    def reshuffled(self, rng: np.random.Generator) -> Dataset:
        """Pool train and test, and split them again at the same sizes."""
        pool = Samples(np.concatenate([self.train.x, self.test.x]), np.concatenate([self.train.y, self.test.y]))
        order = rng.permutation(len(pool))
        return replace(self, train=pool[order[: len(self.train)]], test=pool[order[len(self.train) :]])

    def fingerprint(self) -> str:
        """A SHA-256 of the stored features and labels, by which a run recognizes its data."""
        digest = hashlib.sha256()
        for array in (self.train.x, self.train.y, self.test.x, self.test.y):
            digest.update(np.ascontiguousarray(array).data)
        return digest.hexdigest()


class Unavailable(BadInput):
    """A data set is not on this machine and cannot be downloaded."""
