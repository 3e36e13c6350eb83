"""Notice a script that trains on the data that it gave to `shard`, and not on the part that it got."""

from collections.abc import Callable
from functools import wraps
from typing import Any
from weakref import WeakValueDictionary

from torch.utils.data import DataLoader

from byzmesh.core import BadInput


class WholeData:
    """At the first step, no DataLoader may be partway through all of it. One that is, feeds the training."""

    def __init__(self) -> None:
        self._given: list[tuple[Any, int]] = []
        self._passes = WeakValueDictionary[int, Any]()
        self._is_watching = False

    def watch(self, whole: Any, size: int) -> None:
        """`shard` has given this agent fewer than the `size` samples of this data."""
        if not self._is_watching:
            self._is_watching = True
            DataLoader.__iter__ = self._noting(DataLoader.__iter__)  # type: ignore[method-assign]
        self._given.append((whole, size))

    def check(self) -> None:
        """Raise `BadInput` if such a pass is under way. Nothing is watched afterwards."""
        self._given.clear()
        if self._passes:
            self._passes.clear()
            raise BadInput(
                "The script trains on a DataLoader over all the data, and not over this agent's shard. "
                "Write train_set = mesh.shard(train_set) before you make the DataLoader."
            )

    def _noting(self, iterate: Callable[..., Any]) -> Callable[..., Any]:
        @wraps(iterate)
        def iterated(loader: DataLoader[Any], /) -> Any:
            iterator = iterate(loader)
            if any(loader.dataset is whole and _takes_all(loader, size) for whole, size in self._given):
                self._passes[id(iterator)] = iterator
            return iterator

        return iterated


def _takes_all(loader: Any, size: int) -> bool:
    """A sampler may pick the shard's rows out of the whole."""
    return loader.batch_size is not None and hasattr(loader.sampler, "__len__") and len(loader.sampler) == size
