"""What a DataLoader says beside its samples: which of them it takes, how many at a time, and how it joins them."""

from collections.abc import Callable, Iterator, Sequence
from typing import Any

import numpy as np

from byzmesh.core import BadInput


def is_loader(part: Any) -> bool:
    """Whether it is a DataLoader. This does not import torch."""
    return any(kind.__name__ == "DataLoader" for kind in type(part).__mro__)


def dataset_of(part: Any, where: str) -> Any:
    """The samples that a Dataset or a DataLoader gives, by their rows."""
    from torch.utils import data

    dataset = part.dataset if is_loader(part) else part
    if isinstance(dataset, data.IterableDataset) or not hasattr(dataset, "__len__"):
        raise BadInput(f"{where} can only be iterated, so it cannot be partitioned. Give it __len__ and __getitem__.")
    if is_loader(part) and (rows := _rows(part, where)) is not None:
        dataset = data.Subset(dataset, rows)
    if not len(dataset):
        raise BadInput(f"A part of {where} is empty. Give it samples.")
    return dataset


def batch_size_of(part: Any) -> int | None:
    """None for a Dataset."""
    return int(part.batch_sampler.batch_size) if is_loader(part) and part.batch_sampler is not None else None


def collate_functions(parts: Sequence[Any]) -> list[Callable[[list[Any]], Any]]:
    """One for each part, or none if all take torch's own. A bare Dataset takes that of the DataLoader beside it."""
    from torch.utils.data import default_collate

    own = [part.collate_fn for part in parts if is_loader(part) and part.collate_fn is not default_collate]
    return [part.collate_fn if is_loader(part) else own[0] for part in parts] if own else []


def on_the_order(training: Any, where: str) -> Iterator[str]:
    """A remark on a DataLoader that would not shuffle."""
    from torch.utils import data

    if is_loader(training) and type(training.batch_sampler.sampler) is data.SequentialSampler:
        yield f"The training DataLoader of {where} has a SequentialSampler, but agents draw their batches at random."


def _rows(loader: Any, where: str) -> Sequence[int] | None:
    """Those that its sampler takes, all equally often. None stands for all."""
    from torch.utils import data

    if loader.batch_sampler is None:
        advice = "Agents draw batches from their own shards: let __getitem__ return one sample, and give a batch_size."
        raise BadInput(f"A DataLoader of {where} has batch_size=None, so its Dataset makes the batches. {advice}")
    is_plain = type(loader.batch_sampler) is data.BatchSampler
    sampler = loader.batch_sampler.sampler if is_plain else loader.batch_sampler
    if is_plain and type(sampler) in (data.RandomSampler, data.SequentialSampler):
        size = len(sampler.data_source)
        return None if size == len(loader.dataset) else range(size)
    if is_plain and type(sampler) is data.SubsetRandomSampler:
        return [int(row) for row in sampler.indices]
    if is_plain and isinstance(sampler, list | range | np.ndarray):
        return [int(row) for row in sampler]
    argument = "sampler" if is_plain else "batch_sampler"
    advice = f"Batches are drawn uniformly from each shard: leave its {argument} out, and use a Subset to pick rows."
    raise BadInput(f"A DataLoader of {where} samples by a {type(sampler).__name__}. {advice}")
