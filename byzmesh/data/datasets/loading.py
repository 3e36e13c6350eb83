"""From a checked `--dataset` to data in memory."""

from dataclasses import replace
from pathlib import Path

from byzmesh.core.plugins import Choice
from byzmesh.core.streams import stream
from byzmesh.data.dataset import Dataset, Source
from byzmesh.data.datasets.registry import DATASETS
from byzmesh.data.readers.formats import reader_of

_kept: dict[tuple[str, Path | None], Dataset] = {}


def load_dataset(choice: Choice, source: Source, split: str, seed: int) -> Dataset:
    """The chosen data set with its `mean` and `std`, split anew by the seed if `split` is `reshuffled`."""
    dataset = _kept.get((str(_unscaled(choice)), source.folder)) or _read(_unscaled(choice), replace(source, seed=seed))
    standardization = {key: choice.options[key] for key in choice.options.keys() - DATASETS.own_options(choice)}
    dataset = replace(dataset, **standardization)
    return dataset.reshuffled(stream(seed, "split")) if split == "reshuffled" else dataset


def keep_loaded(choice: Choice, source: Source) -> None:
    """Read a stored set once, for the forks of this process to share. Not one that may depend on the seed."""
    if choice.name != "synthetic" and (key := (str(_unscaled(choice)), source.folder)) not in _kept:
        _kept.clear()
        _kept[key] = _read(_unscaled(choice), source)


def _unscaled(choice: Choice) -> Choice:
    return replace(choice, options=DATASETS.own_options(choice))


def _read(choice: Choice, source: Source) -> Dataset:
    if choice.name in DATASETS.functions or DATASETS.is_plugin(choice.name):
        dataset: Dataset = DATASETS.bind(choice)(source)
        return dataset
    return reader_of(path := Path(choice.name))(path, **choice.options)
