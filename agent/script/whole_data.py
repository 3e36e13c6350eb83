"""Notice a script that trains on the data that it gave to `shard`, and not on the part that it got."""

from collections import defaultdict
from collections.abc import Callable
from functools import wraps
from typing import Any
from weakref import WeakKeyDictionary

from torch import Tensor
from torch.utils.data import DataLoader, TensorDataset

from agent.script.known_rows import KnownRows, Owner
from agent.script.samples import Samples
from agent.script.trained_batches import TrainedBatches
from byzmesh.core import BadInput
from byzmesh.data.dataset import Indices
from byzmesh.data.inputs import array_of

WATCHED_STEPS = 4


class WholeData:
    """It looks at the first steps after `shard`, for two signs that an evaluation on all the data does not give.

    One is a DataLoader over all of it that moves on from step to step. The other is a step whose every backward pass
    comes from other agents' samples.
    """

    def __init__(self) -> None:
        self._given: list[tuple[Any, int]] = []
        self._passes = WeakKeyDictionary[Any, int | None]()
        """By iterator, how many batches it had given at the last step."""
        self._rows = KnownRows()
        self._shard_sizes: dict[int, int] = {}
        """By the size of the whole."""
        self._owners = defaultdict[int, set[Owner]](set)
        """By backward pass since the last step, whose its batches were."""
        self._batches: TrainedBatches | None = None
        self._steps = 0

    def watch(self, whole: Any, samples: Samples, rows: Indices) -> None:
        """`shard` has given this agent these `rows`. `whole` was its first argument."""
        if self._steps >= WATCHED_STEPS or len(rows) == samples.size:
            return
        if not self._batches:
            DataLoader.__iter__ = self._noting(DataLoader.__iter__)  # type: ignore[method-assign]
            self._batches = TrainedBatches(self._on_batch)
        self._given.append((whole, samples.size))
        for array in samples.in_memory():
            self._rows.add(array, rows)
        if not samples.are_indices():
            self._shard_sizes[samples.size] = len(rows)

    def check(self) -> None:
        """After a step: raise `BadInput` if it took its batch from all the data."""
        if not (self._given and self._batches):
            return
        is_foreign = bool(self._owners) and all(
            "others" in each and "own" not in each for each in self._owners.values()
        )
        for iterator, before in list(self._passes.items()):
            self._passes[iterator] = now = getattr(iterator, "_num_yielded", 0)
            if is_foreign or (before is not None and now > before):
                raise BadInput(
                    "The script trains on a DataLoader over all the data, and not over this agent's shard. "
                    "Write train_set = mesh.shard(train_set) before you make the DataLoader."
                )
        if is_foreign:
            raise BadInput(
                "The script trains on samples outside this agent's shard. Take its batches from what shard returns, "
                "as in x, y = mesh.shard(x, y). If it needs all samples on purpose, give shard only their indices."
            )
        self._owners.clear()
        self._steps += 1
        if self._steps >= WATCHED_STEPS:
            self._batches.stop()
            self._given, self._rows = [], KnownRows()  # the script may want that memory back

    def _on_batch(self, backward_pass: int, trained: Tensor, size: int) -> None:
        """One batch of all samples shows by its size, however the script has changed them."""
        owner = self._rows.owner(array_of(trained))
        if owner == "unknown" and len(trained) > self._shard_sizes.get(size, size):
            owner = "others"
        self._owners[backward_pass].add(owner)

    def _noting(self, iterate: Callable[..., Any]) -> Callable[..., Any]:
        @wraps(iterate)
        def iterated(loader: DataLoader[Any], /) -> Any:
            iterator = iterate(loader)
            if any(_takes_all(loader, whole, size) for whole, size in self._given):
                self._passes[iterator] = None
            return iterator

        return iterated


def _takes_all(loader: Any, whole: Any, size: int) -> bool:
    """A sampler may pick the shard's rows out of the whole."""
    data = loader.dataset
    is_whole = data is whole or (isinstance(data, TensorDataset) and data.tensors[0] is whole)
    has_sampler = loader.batch_size is not None and hasattr(loader.sampler, "__len__")
    return is_whole and has_sampler and len(loader.sampler) == size
