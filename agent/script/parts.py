"""An agent's part of a torch Dataset. It stands in the script where the whole did, so it has the whole's attributes."""

from collections.abc import Callable, Mapping
from typing import Any

from torch.utils.data import Subset

from byzmesh.core import BadInput


class Part(Subset[Any]):
    """An attribute with an entry for each sample, such as `targets`, gives this part's entries."""

    dataset: Any

    def __init__(self, dataset: Any, indices: list[int]) -> None:
        vars(self).update(dataset=dataset, indices=indices)

    def __getattr__(self, name: str) -> Any:
        if name.startswith("_") or "dataset" not in vars(self):  # pickle asks before there is one
            raise AttributeError(name)
        value = getattr(self.dataset, name)
        return self._entries(name, value) if self._is_per_sample(value) else value

    def __setattr__(self, name: str, value: Any) -> None:
        if name in vars(self):
            vars(self)[name] = value
        elif self._is_per_sample(getattr(self.dataset, name, None)):
            raise BadInput(f"The script sets {name} on a shard, which has only some of those. Set it before shard.")
        else:
            setattr(self.dataset, name, value)

    def _entries(self, name: str, value: Any) -> Any:
        if isinstance(value, Mapping):
            return {key: self._entries(name, each) for key, each in value.items()}
        if isinstance(value, tuple):
            return tuple(self._entries(name, each) for each in value)
        return rows_of(value, self.indices)

    def _is_per_sample(self, value: Any) -> bool:
        """A tuple or a dict of such counts too."""
        if isinstance(value, tuple | Mapping):
            return bool(value) and all(
                map(self._is_per_sample, value.values() if isinstance(value, Mapping) else value)
            )
        shape = (len(value),) if isinstance(value, list) else getattr(value, "shape", ())
        return tuple(shape[:1]) == (len(self.dataset),)


class ChangedPart(Part):
    """An attacker's. No attribute may give the script its samples as they were."""

    def __init__(
        self, dataset: Any, indices: list[int], change: Callable[[int, Any], Any], relabel: Callable[[Any], Any] | None
    ) -> None:
        """`change` takes a sample's place here, and the sample. If only labels change, `relabel` takes those."""
        vars(self).update(dataset=dataset, indices=indices, _change=change, _relabel=relabel)

    def __getitem__(self, place: Any) -> Any:
        return self._change(place, self.dataset[self.indices[place]])

    def __getitems__(self, places: list[int]) -> list[Any]:
        return [self[place] for place in places]

    def _entries(self, name: str, value: Any) -> Any:
        if self._relabel and name in ("targets", "labels"):
            return self._relabel(rows_of(value, self.indices))
        found = f"The script reads {name} of its shard, and the attack changes only the samples that it hands out."
        raise BadInput(f"{found} Take those by their index or from a DataLoader, or give shard the arrays.")


def rows_of(array: Any, rows: Any) -> Any:
    """Of a list, an array, a tensor or a frame."""
    if isinstance(array, list | tuple):
        return [array[row] for row in rows]
    return array.iloc[rows] if hasattr(array, "iloc") else array[rows]
