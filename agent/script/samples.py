"""The forms in which a script may hold its data: arrays, a torch Dataset, or a Hugging Face data set."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Mapping, Sequence
from functools import cached_property, partial
from typing import Any

import numpy as np
import torch
from numpy.typing import NDArray
from torch.utils import data as torch_data

from agent.script.parts import ChangedPart, Part, rows_of
from byzmesh.core import BadInput, unknown
from byzmesh.data.dataset import Indices
from byzmesh.data.inputs import array_of
from byzmesh.data.items import BOOKKEEPING_KEYS, target_keys
from byzmesh.data.torch_datasets import beneath_subsets
from byzmesh.learning.tensors import is_dense

Array = NDArray[Any]
Change = Callable[[Array | None, Array], tuple[Array | None, Array]]
"""From a batch's features and labels to others. It gets no features if it does not need them."""
Column = str | int | None
"""The name of the labels, or their place in a tuple."""
BATCH = 20
"""A lazy sample is changed as one row of a batch of so many copies, since an attack may poison only a share."""


class Samples(ABC):
    """Data that a script has given to `shard`."""

    size: int

    @abstractmethod
    def labels(self) -> Any:
        """One for each sample. None if the data has none that can be found."""

    @abstractmethod
    def features(self, rows: Sequence[int]) -> Array:
        """Of these samples, as one array of numbers."""

    @abstractmethod
    def part(self, rows: Indices) -> Any:
        """These samples, in the form that the script gave."""

    @abstractmethod
    def changed_part(self, rows: Indices, change: Change, with_features: bool) -> Any:
        """The same, as an attack changes them. The script's own data stays as it is."""

    def in_memory(self) -> list[Any]:
        """The arrays, with a row for each sample, that can be read whole at little cost."""
        return []


def samples_of(data: tuple[Any, ...], column: Column) -> Samples:
    """From the arguments of `shard`."""
    if not data:
        raise BadInput("shard needs the data, as in shard(dataset) or shard(x, y).")
    given = data[0] if len(data) == 1 else data
    kinds = {kind.__name__ for kind in type(given).__mro__}
    if kinds & {"DatasetDict", "IterableDatasetDict"}:
        raise BadInput('shard got all splits of a data set. Give it one, as in shard(dataset["train"]).')
    if "DataLoader" in kinds:
        raise BadInput("shard got a DataLoader. Give it the Dataset, and make the DataLoader of what it returns.")
    if "IterableDataset" in kinds or isinstance(given, str) or not hasattr(given, "__getitem__"):
        advice = "Give a Dataset with a length, or take this agent's share of a stream by mesh.id and mesh.agents."
        raise BadInput(f"shard cannot pick samples out of a {type(given).__name__}. {advice}")
    if hasattr(given, "column_names") and hasattr(given, "select"):
        return _Table(given, column)
    if isinstance(given, tuple | Mapping) or hasattr(given, "shape") or type(given) is torch_data.TensorDataset:
        return _Arrays(given, column)
    return _Items(given, column)


class _Arrays(Samples):
    """One array, or a tuple, a dict or a TensorDataset of several. The second of several holds the labels."""

    def __init__(self, given: Any, column: Column) -> None:
        self._given = given
        several = given.tensors if isinstance(given, torch_data.TensorDataset) else given
        self._arrays: dict[Any, Any]
        if isinstance(several, Mapping):
            self._arrays = dict(several)
        else:
            self._arrays = dict(enumerate(several if isinstance(several, tuple) else [several]))
        sizes = [each.shape[0] if getattr(each, "shape", ()) else len(each) for each in self._arrays.values()]
        if len(set(sizes)) != 1:
            found = f"The arrays that shard got have {' and '.join(map(str, sizes))} rows."
            raise BadInput(f"{found} Give one row of each for every sample, or shard each data set by itself.")
        self.size = sizes[0]
        self._frame_column = column if hasattr(given, "columns") else None
        self._column = column

    @cached_property
    def _label(self) -> Any:
        return None if self._frame_column else _label_key(self._arrays, self._column, self.size)

    def labels(self) -> Any:
        if self._frame_column:
            return self._given[_label_key(dict.fromkeys(self._given.columns), self._frame_column)]
        return None if self._label is None else self._arrays[self._label]

    def features(self, rows: Sequence[int]) -> Array:
        return _numbers(rows_of(self._arrays[_feature_key(self._arrays, self._label)], np.array(rows)))

    def part(self, rows: Indices) -> Any:
        return self._rebuilt({key: rows_of(each, rows) for key, each in self._arrays.items()})

    def changed_part(self, rows: Indices, change: Change, with_features: bool) -> Any:
        if self._label is None:
            raise _no_label()
        own = {key: rows_of(each, rows) for key, each in self._arrays.items()}
        x, y = change(self.features(rows.tolist()) if with_features else None, array_of(own[self._label]))
        own[self._label] = _like(own[self._label], y)
        if x is not None:
            key = _feature_key(own, self._label)
            own[key] = _like(own[key], x)
        return self._rebuilt(own)

    def in_memory(self) -> list[Any]:
        return [each for each in self._arrays.values() if _is_in_memory(each)]

    def _rebuilt(self, arrays: dict[Any, Any]) -> Any:
        if isinstance(self._given, torch_data.TensorDataset):
            return torch_data.TensorDataset(*arrays.values())
        if isinstance(self._given, Mapping):
            return arrays
        return tuple(arrays.values()) if isinstance(self._given, tuple) else arrays[0]


class _Items(Samples):
    """A Dataset or a list, whose samples are tuples or dicts."""

    def __init__(self, given: Any, column: Column) -> None:
        self._given, self._column, self.size = given, column, len(given)

    def labels(self) -> Any:
        """From a list such as torchvision's `targets`, or else by one pass over the samples."""
        whole, rows = beneath_subsets(self._given)
        for name in ("targets", "labels") if self._column is None else ():
            if (listed := array_of(getattr(whole, name, None))).shape[:1] == (len(whole),):
                return listed[rows]
        if not self.size or (key := _label_key(_fields(self._given[0]), self._column)) is None:
            return None
        return [array_of(self._given[row][key]).copy() for row in range(self.size)]  # a view would keep its sample

    def features(self, rows: Sequence[int]) -> Array:
        fields = _fields(self._given[rows[0]])
        key = _feature_key(fields, _label_key(fields, self._column))
        return _numbers([array_of(self._given[row][key]) for row in rows])

    def part(self, rows: Indices) -> Any:
        if isinstance(self._given, list):
            return rows_of(self._given, rows)
        return Part(self._given, rows.tolist())

    def changed_part(self, rows: Indices, change: Change, with_features: bool) -> Any:
        changed = ChangedPart(
            self._given,
            rows.tolist(),
            partial(_changed_sample, self._column, change, with_features),
            None if with_features else partial(_relabelled, change),
        )
        changed[0]  # say now if it cannot be done
        return [changed[place] for place in range(len(changed))] if isinstance(self._given, list) else changed


def _changed_sample(column: Column, change: Change, with_features: bool, place: int, sample: Any) -> Any:
    fields = _fields(sample)
    if (label := _label_key(fields, column)) is None:
        raise _no_label()
    copies = BATCH if with_features else 1
    key = _feature_key(fields, label) if with_features else None
    x = None if key is None else _numbers([array_of(fields[key])] * copies)
    x, y = change(x, np.stack([array_of(fields[label])] * copies))
    fields[label] = _like(fields[label], y[place % copies])
    if x is not None:
        fields[key] = _like(fields[key], x[place % copies])
    if isinstance(sample, Mapping):
        return fields
    return sample._make(fields.values()) if hasattr(sample, "_make") else tuple(fields.values())


def _relabelled(change: Change, labels: Any) -> Any:
    return _like(labels, change(None, array_of(labels))[1])


class _Table(Samples):
    """A data set of Hugging Face's."""

    def __init__(self, given: Any, column: Column) -> None:
        self._given, self.size = given, len(given)
        self._plain, self._columns = given.with_format(None), dict.fromkeys(given.column_names)
        self._column = column

    @cached_property
    def _label(self) -> Any:
        return _label_key(self._columns, self._column)

    def labels(self) -> Any:
        return None if self._label is None else self._plain[self._label][:]

    def features(self, rows: Sequence[int]) -> Array:
        return _numbers(self._plain.select(rows)[_feature_key(self._columns, self._label)][:])

    def part(self, rows: Indices) -> Any:
        return self._given.select(rows)

    def changed_part(self, rows: Indices, change: Change, with_features: bool) -> Any:
        if self._label is None:
            raise _no_label()
        labels = self._plain.select(rows)[self._label][:]
        if array_of(labels).dtype == object:  # rows of tokens, of unequal lengths
            columns = {self._label: [change(None, np.array([row]))[1][0].tolist() for row in labels]}
        else:
            x, y = change(self.features(rows.tolist()) if with_features else None, array_of(labels))
            columns = {self._label: y.tolist()}
            if x is not None:
                columns[_feature_key(self._columns, self._label)] = x.tolist()
        # In memory, since the cache files of the whole data set are shared with the other agents.
        part = self._plain.select(rows).map(
            lambda batch: columns, batched=True, batch_size=None, keep_in_memory=True, features=self._plain.features
        )
        form = self._given.format
        return part.with_format(form["type"], form["columns"], form["output_all_columns"], **form["format_kwargs"])


def _fields(sample: Any) -> dict[Any, Any]:
    if isinstance(sample, Mapping):
        return dict(sample)
    return dict(enumerate(sample if isinstance(sample, tuple | list) else [sample]))


def _label_key(fields: Mapping[Any, Any], column: Column, samples: int = 1) -> Any:
    """Each field holds so many `samples`."""
    if column is not None:
        if column not in fields:
            raise unknown("column for labels=", str(column), map(str, fields))
        return column
    named = target_keys(fields)
    if len(named) > 1:
        raise BadInput(f"Both {named[0]} and {named[1]} could be the labels. Name one, as in labels={named[0]!r}.")
    if 2 in fields and array_of(fields[1]).size != samples:  # as in (tokens, mask, label)
        found = f"A sample has {len(fields)} parts, and the second does not look like its label."
        raise BadInput(f"{found} Give shard the label's place, from 0, as in labels={len(fields) - 1}.")
    return named[0] if named else 1 if 1 in fields else None


def _feature_key(fields: Mapping[Any, Any], label: Any) -> Any:
    others = [key for key in fields if key != label and key not in BOOKKEEPING_KEYS]
    if 0 not in others and len(others) != 1:
        raise _no_features()
    return others[0]


def _numbers(features: Any) -> Array:
    if (array := array_of(features)).dtype.kind not in "fiu":
        raise _no_features()
    return array


def _is_in_memory(array: Any) -> bool:
    if isinstance(array, torch.Tensor):
        return is_dense(array)
    return type(array) is np.ndarray or hasattr(array, "iloc")


def _like(old: Any, new: Any) -> Any:
    """New values, as the kind of thing that the old ones are."""
    if isinstance(old, torch.Tensor):
        return torch.as_tensor(np.asarray(new)).to(old)
    if hasattr(old, "iloc"):
        changed = old.copy()
        changed.iloc[:] = new
        return changed
    if isinstance(old, np.ndarray | np.generic):
        return new
    if not isinstance(old, list | tuple | int | float | str):
        raise _no_features()
    return np.asarray(new).tolist()


def _no_label() -> BadInput:
    advice = "Give shard(x, y), samples such as (x, y), or a column of labels; or use another --attack."
    return BadInput(f"The attack changes the labels, and this data holds none. {advice}")


def _no_features() -> BadInput:
    advice = "Give shard(x, y), or a Dataset whose samples are (tensor, label); or use another --attack."
    return BadInput(f"A trigger is stamped on one array of numbers for each sample, which this data lacks. {advice}")
