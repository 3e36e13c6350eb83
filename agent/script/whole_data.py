"""Notice a script that trains on the data that it gave to `shard`, and not on the part that it got."""

from collections.abc import Callable
from functools import wraps
from typing import Any
from weakref import WeakKeyDictionary

from torch.utils.data import DataLoader, TensorDataset

from byzmesh.core import BadInput

WATCHED_STEPS = 4


class WholeData:
    """A pass over all of it that moves on from one step to the next feeds the training. An evaluation does not."""

    def __init__(self, on_pass: Callable[[], None]) -> None:
        """`on_pass` is called when such a pass begins, and must see to it that `check` follows each step."""
        self._on_pass = on_pass
        self._given: list[tuple[Any, int]] = []
        self._passes = WeakKeyDictionary[Any, int | None]()
        """By iterator, how many batches it had given at the last step."""
        self._steps = 0

    def watch(self, whole: Any, size: int) -> None:
        """`shard` has given this agent fewer than the `size` samples of this data."""
        if self._steps >= WATCHED_STEPS:
            return
        if not self._given:
            DataLoader.__iter__ = self._noting(DataLoader.__iter__)  # type: ignore[method-assign]
        self._given.append((whole, size))

    def check(self) -> None:
        """After a step: raise `BadInput` if it took its batch from all the data."""
        if not self._given:
            return
        for iterator, before in list(self._passes.items()):
            self._passes[iterator] = now = getattr(iterator, "_num_yielded", 0)
            if before is not None and now > before:
                raise BadInput(
                    "The script trains on a DataLoader over all the data, and not over this agent's shard. "
                    "Write train_set = mesh.shard(train_set) before you make the DataLoader."
                )
        self._steps += 1
        if self._steps >= WATCHED_STEPS:
            self._given.clear()  # the script may want that memory back

    def _noting(self, iterate: Callable[..., Any]) -> Callable[..., Any]:
        @wraps(iterate)
        def iterated(loader: DataLoader[Any], /) -> Any:
            iterator = iterate(loader)
            if any(_takes_all(loader, whole, size) for whole, size in self._given):
                self._passes[iterator] = None
                self._on_pass()
            return iterator

        return iterated


def _takes_all(loader: Any, whole: Any, size: int) -> bool:
    """A sampler may pick the shard's rows out of the whole."""
    data = loader.dataset
    is_whole = data is whole or (isinstance(data, TensorDataset) and data.tensors[0] is whole)
    has_sampler = loader.batch_size is not None and hasattr(loader.sampler, "__len__")
    return is_whole and has_sampler and len(loader.sampler) == size
