"""From a checked `--dataset` to data in memory."""

from __future__ import annotations

from dataclasses import replace
from pathlib import Path

from agent.catalogue import DATASETS, Choice
from agent.learning.cifar import read_cifar
from agent.learning.data import Dataset, Source
from agent.learning.npz import load_npz
from agent.streams import stream

_kept: dict[tuple[str, Path | None], Dataset] = {}


def load_dataset(choice: Choice, source: Source, split: str, seed: int) -> Dataset:
    scaling = {key: value for key, value in choice.options.items() if key in ("mean", "std")}
    own = {key: value for key, value in choice.options.items() if key not in scaling}
    dataset = _kept.get((choice.name, source.folder)) or _read(Choice(choice.name, own), replace(source, seed=seed))
    dataset = replace(dataset, **scaling)
    return dataset.reshuffled(stream(seed, "split")) if split == "reshuffled" else dataset


def keep_loaded(name: str, source: Source) -> None:
    """Read a stored set once, for the forks of this process to share."""
    if name != "synthetic" and (name, source.folder) not in _kept:
        _kept.clear()
        _kept[name, source.folder] = _read(Choice(name), source)


def _read(choice: Choice, source: Source) -> Dataset:
    if choice.name in DATASETS.functions:
        dataset: Dataset = DATASETS.bind(choice)(source)
        return dataset
    path = Path(choice.name)
    return read_cifar(path) if path.is_dir() or path.name.endswith((".tar", ".tar.gz", ".tgz")) else load_npz(path)
