"""From a checked `--dataset` to data in memory."""

from __future__ import annotations

from dataclasses import replace
from pathlib import Path

from agent.catalogue import DATASETS, Choice
from agent.learning.cifar import read_cifar
from agent.learning.data import Dataset, Source
from agent.learning.npz import load_npz
from agent.streams import stream


def load_dataset(choice: Choice, source: Source, split: str, seed: int) -> Dataset:
    if choice.name in DATASETS.functions:
        dataset: Dataset = DATASETS.function(choice.name)(source)
    elif (path := Path(choice.name)).is_dir() or path.name.endswith((".tar", ".tar.gz", ".tgz")):
        dataset = read_cifar(path)
    else:
        dataset = load_npz(path)
    dataset = replace(dataset, **choice.options)
    return dataset.reshuffled(stream(seed, "split")) if split == "reshuffled" else dataset
