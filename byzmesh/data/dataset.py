"""A data set that is ready for its task, and the samples that one agent or evaluator holds."""

from __future__ import annotations

import hashlib
import operator
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from byzmesh.core import BadInput
from byzmesh.core.files import replacing
from byzmesh.data.collating import arrays_in
from byzmesh.data.columns import Encoding
from byzmesh.data.forms import Form
from byzmesh.data.inputs import Input, fields_of, inputs_in
from byzmesh.data.lazy import Drawer
from byzmesh.data.targets import Targets
from byzmesh.data.units import Units

Indices = NDArray[np.int64]
Floats = NDArray[np.float64]
Progress = Callable[[str, int, int | None], None]
FEW = 64
MAPPED_BYTES = 2**20


@dataclass(frozen=True)
class Source:
    """Where to look for data, and whom to tell about a download (file name, bytes so far, total)."""

    folder: Path | None = None
    progress: Progress | None = field(default=lambda name, done, total: None)
    """None forbids downloads."""
    seed: int = 0
    wanted: int = 0
    """For data that is drawn and not stored: how many training samples the run will deal out."""
    task: str | None = None
    """None leaves it to the targets."""
    has_fingerprint: bool = False
    """A run has trained on it, and will compare the samples with its own. So the user is not asked about doubts."""
    own_model: bool = False
    own_loss: bool = False
    """Whether the model, and the loss, are the user's."""
    has_fallback: bool = False
    """Other data will do, so a server that is slow to answer is not waited for."""


@dataclass(frozen=True)
class Samples:
    """Features as they are stored, and targets as the task's loss takes them."""

    x: NDArray[Any]
    y: NDArray[Any]
    site: Indices | None = None
    """Each sample's place among the data set's sites."""
    stratum: Indices | None = None
    """Where targets are not classes: the group of like targets that each sample is in."""
    drawer: Drawer | None = None
    """For a lazy data set. Then `x` holds only the rows to ask it for."""

    def __len__(self) -> int:
        return len(self.y)

    def __getitem__(self, rows: Indices | slice) -> Samples:
        arrays: dict[str, Any] = {name: array[rows] for name, array in self._arrays.items()}
        return replace(self, **arrays)

    @property
    def strata(self) -> Indices:
        """What partitions deal by: each sample's class, or what stands in for that."""
        return self.y if self.stratum is None else self.stratum

    def joined(self, other: Samples) -> Samples:
        """These, and then the others."""
        arrays: dict[str, Any] = {key: np.concatenate([own, other._arrays[key]]) for key, own in self._arrays.items()}
        return replace(self, **arrays)

    def loaded(self, seed: int = 0) -> Samples:
        """With the features in memory. Lazy samples are drawn under this seed, so ask only for a batch.

        Under a `collate_fn`, `x` is then no array, but the inputs as that gives them.
        """
        return Samples(*self.drawer.draw(self.x, seed), self.site, self.stratum) if self.drawer else self

    def class_counts(self, rows: Indices | slice, classes: int) -> list[int]:
        """How many of these rows belong to each class, or stratum."""
        counts: list[int] = np.bincount(self.strata[rows], minlength=classes).tolist()
        return counts

    def save(self, folder: Path) -> None:
        """Write the arrays to a folder, for `mapped` and only their owner to read. x.npy comes last."""
        folder.mkdir(mode=0o700, parents=True, exist_ok=True)
        for name, array in reversed(self._arrays.items()):
            with replacing(folder / f"{name}.npy", mode=0o600) as file:
                # np.save would hide why a write failed, and a full disk must be recognized.
                np.lib.format.write_array_header_1_0(file, np.lib.format.header_data_from_array_1_0(array))
                file.write(array.tobytes("F" if array.flags.fnc else "C"))

    @classmethod
    def mapped(cls, folder: Path) -> Samples:
        """Map large features, so that all processes that read them share one copy. A map keeps a file open."""
        features = folder / "x.npy"
        x = np.asarray(np.load(features, mmap_mode="r" if features.stat().st_size > MAPPED_BYTES else None))
        x.flags.writeable = False
        site, stratum = (
            np.load(path) if path.exists() else None for path in (folder / "site.npy", folder / "stratum.npy")
        )
        return cls(x, np.load(folder / "y.npy"), site, stratum)

    @property
    def _arrays(self) -> dict[str, Any]:
        return {name: array for name, array in vars(self).items() if isinstance(array, np.ndarray)}


@dataclass(frozen=True)
class Task:
    """What a model must know about the data."""

    shape: list[int]
    classes: int
    """How many outputs a model needs: one per class, label, value or token."""
    scale: float
    shift: float
    name: str = "classification"
    dtype: str = "float32"
    units: Units | None = None
    """Those of a regression's targets, if the model is trained on standardized ones."""
    inputs: list[Input] = field(default_factory=list)
    """If a sample has several. `shape` and `dtype` are then those of the first."""
    collated: bool = False
    """A `collate_fn` makes the batches. `shape` and `dtype` are then those of the first tensor in one of them."""
    least_outputs: int = 0
    """Under `language`: how many tokens the targets use. A tagger has far fewer outputs than the inputs have."""

    @property
    def is_one_array(self) -> bool:
        """Whether a batch of features is one array. Only that can be scaled, moved or stamped."""
        return not (self.inputs or self.collated)

    def are_masks(self, targets: NDArray[Any]) -> bool:
        """Whether these have an entry for each pixel of their images."""
        return targets.ndim > 2 and list(targets.shape[-2:]) == self.shape[-2:] and not self.units

    def features(self, stored: NDArray[Any], out: NDArray[Any] | None = None) -> NDArray[Any]:
        """One array of stored features as the model sees it."""
        if out is None:
            out = np.empty(stored.shape, self.dtype)
        out[...] = stored
        if self.scale != 1:
            out *= self.scale
        if self.shift:
            out += self.shift
        return out


@dataclass(frozen=True)
class Dataset:
    """A training set and a test set. The model sees (x − mean)/std, with pixels first divided by 255."""

    train: Samples
    test: Samples
    class_names: list[str]
    """The name of each of a model's outputs. Tokens may have none."""
    mean: float = 0.0
    std: float = 1.0
    notes: list[str] = field(default_factory=list)
    """What the user should know about how it was read."""
    task_name: str = "classification"
    outputs: int = 0
    """0 stands for one per name."""
    stratum_names: list[str] = field(default_factory=list)
    site_names: list[str] = field(default_factory=list)
    pixels: bool | None = True
    """Whether uint8 features are pixels. None if nobody has said."""
    encoding: Encoding | None = None
    """For a table: how its columns became features."""
    form: Form = field(default_factory=Form)
    targets: Targets | None = None
    """For a user's data: how its targets were encoded."""
    feature_names: list[str] = field(default_factory=list)
    """If the features came as a frame."""
    strips: list[NDArray[Any]] = field(default_factory=list)
    """For a user's data: a few features of every sample and input, as given, by which copies are recognized."""
    batch_sizes: tuple[int | None, int | None] = (None, None)
    """Those of the DataLoaders for training and for testing."""
    has_unequal_targets: bool = False
    """They are sequences, which a `collate_fn` pads."""
    hashed: tuple[Sequence[Any], str] | None = field(default=None, repr=False, compare=False)
    """Arrays whose fingerprint is known, and that fingerprint."""

    @property
    def is_collated(self) -> bool:
        """Whether a `collate_fn` makes its batches."""
        return bool(self.train.drawer and self.train.drawer.collations)

    @property
    def features(self) -> NDArray[Any]:
        """The training features, or the first of several inputs."""
        return self.inputs[0]

    @property
    def inputs(self) -> list[NDArray[Any]]:
        """Each input of the training samples. Of a lazy set, that of the first few."""
        return self._arrays_of(self._stored())

    @property
    def task(self) -> Task:
        """The samples' shape and type, the number of outputs and the scaling of the features."""
        stored, outputs = self._stored(), self.outputs or len(self.class_names)
        x, units = self._arrays_of(stored)[0], self.targets.units if self.targets else None
        least = self.targets.least_outputs if self.targets else 0
        task = Task(list(x.shape[1:]), outputs, 1, 0, self.task_name, x.dtype.name, units, least_outputs=least)
        if self.is_collated or stored.dtype.names:
            return replace(task, inputs=[] if self.is_collated else inputs_in(stored), collated=self.is_collated)
        unit = 255 if x.dtype == np.uint8 and self.form.pixels else 1
        return replace(task, scale=1 / (unit * self.std), shift=-self.mean / self.std, dtype=self.form.dtype)

    @property
    def strata(self) -> int:
        """How many groups partitions deal by."""
        return len(self.stratum_names or self.class_names)

    def formed(self, form: Form) -> Dataset:
        """With features that were as the user gave them in this form."""

        def converted(part: Samples) -> Samples:
            if not part.drawer:
                return replace(part, x=form.stored(part.x))
            return replace(part, drawer=replace(part.drawer, recipe=replace(part.drawer.recipe, form=form)))

        return replace(self, train=converted(self.train), test=converted(self.test), form=form)

    def reshuffled(self, rng: np.random.Generator) -> Dataset:
        """Pool train and test, and split them again at the same sizes: site by site, if there are sites."""
        pool = self.train.joined(self.test)
        order = rng.permutation(len(pool))
        if pool.site is not None:  # each place takes the next of the shuffled rows from its own site
            order[np.argsort(pool.site, kind="stable")] = order[np.argsort(pool.site[order], kind="stable")]
        return replace(self, train=pool[order[: len(self.train)]], test=pool[order[len(self.train) :]])

    def fingerprint(self) -> str:
        """A SHA-256 of the stored features, targets and sites, by which a run recognizes its data."""
        if self.hashed and all(map(operator.is_, self.hashed[0], self._arrays)):
            return self.hashed[1]
        digest = hashlib.sha256(self.train.drawer.recipe.digest.encode() if self.train.drawer else b"")
        for array in self._arrays:
            if array is not None:
                digest.update(np.ascontiguousarray(array).data)
        return digest.hexdigest()

    def with_fingerprint(self) -> Dataset:
        """For a set that many runs share. Its copies need not be hashed again, while they have the same arrays."""
        return replace(self, hashed=(self._arrays, self.fingerprint()))

    @property
    def _arrays(self) -> list[NDArray[Any] | None]:
        return [self.train.x, self.train.y, self.test.x, self.test.y, self.train.site, self.test.site]

    def _stored(self) -> Any:
        return self.train[:FEW].loaded().x if self.train.drawer else self.train.x

    def _arrays_of(self, stored: Any) -> list[NDArray[Any]]:
        if not self.is_collated:
            return list(fields_of(stored).values())
        arrays = [each for each in arrays_in(stored) if each.ndim and each.size and each.dtype.kind in "fiub"]
        return arrays or [np.zeros(1)]  # a model may take texts


class Unavailable(BadInput):
    """A data set is not on this machine and cannot be downloaded."""
