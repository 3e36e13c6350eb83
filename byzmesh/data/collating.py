"""Batches that a DataLoader's own `collate_fn` makes."""

import copy
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from byzmesh.core import BadInput
from byzmesh.core.nested import leaves
from byzmesh.data.inputs import MASKS, array_of
from byzmesh.data.items import BOOKKEEPING_KEYS, TARGET_KEYS, target_keys
from byzmesh.data.targets import IGNORED

_FORMS = "Let it return (inputs, targets), where several inputs are a tuple or a dict."


@dataclass(frozen=True)
class Collation:
    """A `collate_fn`, and the place of the targets if it returns a tuple."""

    function: Callable[[list[Any]], Any]
    where: str
    place: int = 1

    @classmethod
    def found_on(cls, function: Callable[[list[Any]], Any], samples: Sequence[Any], where: str) -> "Collation":
        """In a tuple such as (tokens, lengths, labels), the targets are the item that repeats the samples' own."""
        batches = [function(_twice(sample)) for sample in samples]
        first = batches[0]
        if not isinstance(first, tuple | list) or len(first) < 2 or target_keys(getattr(first, "_fields", ())):
            return cls(function, where)
        places = []
        if all(isinstance(sample, tuple | list) and len(sample) == 2 for sample in samples):
            pairs = list(zip(batches, samples, strict=True))
            places = [n for n in range(len(first)) if all(_starts_with(batch[n], each[1]) for batch, each in pairs)]
        if len(first) == 2 and places != [0]:
            places = [1]
        is_label_first = len(places) == 1 and _is_one_each(first[0]) and array_of(first[places[0]]).size > 2
        if len(places) != 1 or (is_label_first and array_of(first[places[0]]).dtype.kind == "i"):
            found = f"The collate_fn of {where} returns {len(first)} items, and it is not plain which are the targets."
            raise BadInput(f"{found} {_FORMS}")
        return cls(function, where, places[0])

    def batch(self, samples: list[Any]) -> tuple[Any, NDArray[Any]]:
        """The inputs as the function gives them, and a target for each sample."""
        inputs, target = self._split(self.function(samples))
        y = array_of(target)
        if y.dtype == object or y.shape[:1] != (len(samples),):
            found = f"a {type(target).__name__}" if y.dtype == object else f"the shape {y.shape}"
            raise BadInput(
                f"For {len(samples)} samples, the collate_fn of {self.where} gives as targets {found}. "
                "They must be one tensor, with an entry for each sample along its first axis."
            )
        return inputs, y

    def alone(self, sample: Any) -> tuple[list[NDArray[Any]], NDArray[Any]]:
        """The arrays among the inputs, and the target, without the padding that other samples would bring."""
        inputs, y = self.batch(_twice(sample))
        return list(arrays_in(inputs)), y[0]

    def _split(self, batch: Any) -> tuple[Any, Any]:
        if target_keys(getattr(batch, "_fields", ())):
            others = tuple(value for key, value in batch._asdict().items() if not target_keys([key]))
            return _unwrapped(others), getattr(batch, target_keys(batch._fields)[0])
        if isinstance(batch, tuple | list) and len(batch) >= 2:
            return _unwrapped((*batch[: self.place], *batch[self.place + 1 :])), batch[self.place]
        if isinstance(batch, Mapping):
            if len(keys := target_keys(batch)) == 1:
                left = [key for key in batch if key not in (*keys, *BOOKKEEPING_KEYS)]
                return {key: batch[key] for key in sorted(left, key=lambda key: key in MASKS)}, batch[keys[0]]
            found = f"the keys {', '.join(map(str, batch))}"
        else:
            if len(keys := [key for key in TARGET_KEYS if getattr(batch, key, None) is not None]) == 1:
                return batch, getattr(batch, keys[0])
            found = f"a {type(batch).__name__}"
        raise BadInput(f"The collate_fn of {self.where} returns {found}, without one entry labels or y. {_FORMS}")


def arrays_in(inputs: Any) -> Iterator[NDArray[Any]]:
    """The tensors and texts in a batch's inputs, also those inside an object such as a batch of graphs."""
    for leaf in leaves(inputs):
        if hasattr(leaf, "dtype") or isinstance(leaf, str | int | float):
            yield from _as_array(leaf)
            continue
        parts = leaf.to_dict() if hasattr(leaf, "to_dict") else getattr(leaf, "__dict__", leaf)
        for part in leaves(list(parts) if isinstance(parts, tuple) else parts):
            yield from _as_array(part) if hasattr(part, "dtype") else ()


def padded(targets: Sequence[NDArray[Any]], length: int = 0) -> list[NDArray[Any]]:
    """Sequences of unequal length, at the length of the longest or at a greater one."""
    if not all(each.ndim for each in targets):
        return list(targets)
    length = max(length, *map(len, targets))
    return [_extended(each, length, IGNORED if each.dtype.kind == "i" else 0) for each in targets]


def tokens_beside(arrays: Sequence[NDArray[Any]], target: NDArray[Any], length: int) -> NDArray[Any] | None:
    """Of what `alone` gave: the input that has a token for each entry of the target, at this length."""
    for array in arrays:
        if array.dtype.kind in "iu" and target.ndim == 1 and array.shape == (2, len(target)):
            return _extended(array[0], length, max(0, target[-1]))  # which is the next token, if the targets are those
    return None


def _as_array(leaf: Any) -> Iterator[NDArray[Any]]:
    """A sparse tensor may be too large to be made dense."""
    is_sparse = "sparse" in str(getattr(leaf, "layout", ""))
    array = array_of(leaf.to_sparse_coo().coalesce().values() if is_sparse else leaf)
    if array.dtype != object:
        yield array


def _extended(array: NDArray[Any], length: int, value: Any) -> NDArray[Any]:
    return np.concatenate([array, np.full((length - len(array), *array.shape[1:]), value, array.dtype)])


def _twice(sample: Any) -> list[Any]:
    """A function that squeezes would lose the axis of a batch of one."""
    return [copy.copy(sample), copy.copy(sample)]


def _starts_with(item: Any, target: Any) -> bool:
    array = array_of(item)
    return array.shape[:1] == (2,) and np.array_equal(array[0].ravel(), array_of(target).ravel())


def _is_one_each(item: Any) -> bool:
    return getattr(item, "shape", None) == (2,)


def _unwrapped(inputs: tuple[Any, ...]) -> Any:
    only = inputs[0] if len(inputs) == 1 else inputs
    return dict(only) if isinstance(only, Mapping) else only
