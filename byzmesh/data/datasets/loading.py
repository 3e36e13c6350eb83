"""From a checked `--dataset` to data in memory."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import replace
from pathlib import Path

from byzmesh.core.plugins.registry import DATASETS, Choice
from byzmesh.core.streams import stream
from byzmesh.data.dataset import Dataset, Source
from byzmesh.data.readers.cifar import read_cifar
from byzmesh.data.readers.labelled_table import load_csv
from byzmesh.data.readers.npz import load_npz

_kept: dict[tuple[str, Path | None], Dataset] = {}


def load_dataset(choice: Choice, source: Source, split: str, seed: int) -> Dataset:
    dataset = _kept.get((str(_unscaled(choice)), source.folder)) or _read(_unscaled(choice), replace(source, seed=seed))
    dataset = replace(dataset, **{key: value for key, value in choice.options.items() if key in DATASETS.common})
    return dataset.reshuffled(stream(seed, "split")) if split == "reshuffled" else dataset


def keep_loaded(choice: Choice, source: Source) -> None:
    """Read a stored set once, for the forks of this process to share. Not one that may depend on the seed."""
    if choice.name != "synthetic" and (key := (str(_unscaled(choice)), source.folder)) not in _kept:
        _kept.clear()
        _kept[key] = _read(_unscaled(choice), source)


def reader_of(path: Path) -> Callable[..., Dataset]:
    name = path.name.lower()
    if name.removesuffix(".gz").endswith((".csv", ".tsv", ".txt", ".data")):
        return load_csv
    return read_cifar if path.is_dir() or name.endswith((".tar", ".tar.gz", ".tgz")) else load_npz


def _unscaled(choice: Choice) -> Choice:
    return replace(choice, options={key: value for key, value in choice.options.items() if key not in DATASETS.common})


def _read(choice: Choice, source: Source) -> Dataset:
    if choice.name in DATASETS.functions or DATASETS.is_plugin(choice.name):
        dataset: Dataset = DATASETS.bind(choice)(source)
        return dataset
    return reader_of(path := Path(choice.name))(path, **choice.options)
