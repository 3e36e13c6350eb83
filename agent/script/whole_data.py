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

WATCHED_STEPS = 4


class WholeData:
    """It looks at the first steps after `shard`, for two signs that an evaluation on all the data does not give.

    One is a DataLoader over all of it that moves on from step to step. The other is that every backward pass of the
    first two steps comes from other agents' samples.
    """

    def __init__(self) -> None:
        self._given: list[tuple[Any, int, int]] = []
        """The data, its size, and the size of its shard."""
        self._passes = WeakKeyDictionary[Any, int | None]()
        """By iterator, how many batches it had given at the last step."""
        self._loaded: dict[int, int] = {}
        """By the size of data that a DataLoader has taken whole, the size of its shard."""
        self._rows = KnownRows()
        self._owners = defaultdict[int, set[Owner]](set)
        """By backward pass, whose its batches were."""
        self._batches: TrainedBatches | None = None
        self._steps = 0

    def watch(self, whole: Any, samples: Samples, rows: Indices) -> None:
        """`shard` has given this agent these `rows`. `whole` was its first argument."""
        if self._steps >= WATCHED_STEPS or len(rows) == samples.size:
            return
        if not self._batches:
            DataLoader.__iter__ = self._noting(DataLoader.__iter__)  # type: ignore[method-assign]
            self._batches = TrainedBatches(self._on_batch)
        self._given.append((whole, samples.size, len(rows)))
        for array in samples.in_memory():
            self._rows.add(array, rows)

    def check(self) -> None:
        """After a step or a `mix`: raise `BadInput` if the script takes its batches from all the data."""
        if not (self._given and self._batches):
            return
        self._steps += 1
        # Before the first, a script may only have measured a gradient.
        is_foreign = self._steps > 1 and self._has_only_foreign_passes()
        if self._has_a_loader_moved() or (is_foreign and self._loaded):
            raise BadInput(
                "The script trains on a DataLoader over all the data, and not over this agent's shard. "
                "Write train_set = mesh.shard(train_set) before you make the DataLoader."
            )
        if is_foreign:
            raise BadInput(
                "The script trains on samples outside this agent's shard. Take its batches from what shard returns, "
                "as in x, y = mesh.shard(x, y). If it needs all samples on purpose, give shard only their indices."
            )
        if self._steps >= WATCHED_STEPS:
            self._batches.stop()
            self._given, self._rows = [], KnownRows()  # the script may want that memory back

    def _has_only_foreign_passes(self) -> bool:
        return bool(self._owners) and all("others" in each and "own" not in each for each in self._owners.values())

    def _has_a_loader_moved(self) -> bool:
        for iterator, before in list(self._passes.items()):
            self._passes[iterator] = now = getattr(iterator, "_num_yielded", 0)
            if before is not None and now > before:
                return True
        return False

    def _on_batch(self, backward_pass: int, trained: Tensor, size: int) -> None:
        """A loader's one batch of all samples shows by its size, however the script has changed them."""
        owner = self._rows.owner(trained)
        if owner == "unknown" and len(trained) > self._loaded.get(size, size):
            owner = "others"
        self._owners[backward_pass].add(owner)

    def _noting(self, iterate: Callable[..., Any]) -> Callable[..., Any]:
        @wraps(iterate)
        def iterated(loader: DataLoader[Any], /) -> Any:
            iterator = iterate(loader)
            for whole, size, own in self._given:
                if _takes_all(loader, whole, size):
                    self._passes[iterator], self._loaded[size] = None, own
            return iterator

        return iterated


def _takes_all(loader: Any, whole: Any, size: int) -> bool:
    """A sampler may pick the shard's rows out of the whole."""
    data = loader.dataset
    is_whole = data is whole or (isinstance(data, TensorDataset) and data.tensors[0] is whole)
    has_sampler = loader.batch_size is not None and hasattr(loader.sampler, "__len__")
    return is_whole and has_sampler and len(loader.sampler) == size
