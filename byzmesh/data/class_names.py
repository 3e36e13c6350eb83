"""Datasets that number their classes each by itself, as image folders do, and that must be made to agree."""

from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np

from byzmesh.core import BadInput
from byzmesh.data.inputs import array_of
from byzmesh.data.items import is_one_hot, spread, target_keys

Numbering = dict[str, int]


class _Naming(NamedTuple):
    """What a Dataset says of its classes."""

    numbering: Numbering
    is_sure: bool = True
    """A mere list in no order may only say which classes there are."""
    is_borne_out: bool = True
    """By its samples. A target_transform or a wrapper may have renumbered them already."""


class Renumbered:
    """A Dataset whose labels are looked up in a table."""

    def __init__(self, dataset: Any, table: dict[int, int]) -> None:
        self.dataset, self._table = dataset, table
        listed = _listed_labels(dataset)
        self.targets = None if listed is None else [table.get(label, label) for label in listed]

    def __len__(self) -> int:
        return len(self.dataset)

    def __getitem__(self, row: int) -> Any:
        sample = self.dataset[row]
        key = _label_key(sample)
        old, number = sample[key], _label(sample)
        assert number is not None
        new = old * 0  # of the type that it had
        if array_of(old).size == 1:
            new = new + self._table.get(number, number)
        else:
            new[self._table.get(number, number)] = 1
        return {**sample, key: new} if isinstance(sample, Mapping) else (sample[0], new, *sample[2:])


def matched_by_name(parts: Sequence[Any], where: str) -> tuple[list[Any], list[str]]:
    """The training and the test Dataset with the same number for the same class, and what the user should know."""
    if len({id(piece) for part in parts for piece in _pieces(part)}) == 1:
        return list(parts), []
    named = [
        (place, piece, each) for place, part in enumerate(parts) for piece in _pieces(part) if (each := _naming(piece))
    ]
    common: Numbering = {}
    tables: dict[int, dict[int, int]] = {}
    notes = []
    for place, piece, naming in named:
        if common and common.keys().isdisjoint(naming.numbering):
            if place and len(naming.numbering) != len(common):
                raise BadInput(
                    f"The test set of {where} has {len(naming.numbering)} classes and the training set {len(common)}, "
                    "with no name in common. Name the classes of both alike."
                )
            notes.append(f"Parts of {where} have no class name in common, so their classes go by number.")
        elif table := renumbering(naming.numbering, common, where, may_add=place == 0):
            tables[id(piece)] = table
    if not tables:
        return list(parts), list(dict.fromkeys(notes))
    if not all(naming.is_borne_out for *_, naming in named):
        found = f"Parts of {where} list their classes differently, but their labels have been changed since"
        return list(parts), [f"{found}, so those are taken as they are."]
    if not all(naming.is_sure for *_, naming in named):
        raise BadInput(
            f"Parts of {where} list their `classes` differently, and it is not plain whether their labels follow "
            "those lists. Give each a class_to_idx from names to its labels, or give all the same list."
        )
    notes.append(f"Parts of {where} number their classes differently, so they are matched by name.")
    return [_with_tables(part, tables) for part in parts], list(dict.fromkeys(notes))


def renumbering(numbering: Numbering, common: Numbering, where: str, may_add: bool) -> dict[int, int]:
    """From a part's numbers to the `common` ones, where they differ. Its new classes are added to those."""
    table, taken = {}, set(common.values())
    for name, number in numbering.items():
        if name not in common:
            if number in taken and not may_add:
                raise BadInput(
                    f"The test set of {where} has the class {name!r}, which the training set lacks. "
                    "Name the classes of both alike, or leave those samples out."
                )
            common[name] = max(taken) + 1 if number in taken else number
            taken.add(common[name])
        table[number] = common[name]
    return {old: new for old, new in table.items() if old != new}


def _pieces(part: Any) -> list[Any]:
    """The Datasets beneath any Subsets and ConcatDatasets."""
    from torch.utils import data

    if type(part) is data.Subset:
        return _pieces(part.dataset)
    return [piece for each in part.datasets for piece in _pieces(each)] if type(part) is data.ConcatDataset else [part]


def _with_tables(part: Any, tables: dict[int, dict[int, int]]) -> Any:
    from torch.utils import data

    if type(part) is data.Subset:
        return data.Subset(_with_tables(part.dataset, tables), part.indices)
    if type(part) is data.ConcatDataset:
        return data.ConcatDataset([_with_tables(each, tables) for each in part.datasets])
    return Renumbered(part, tables[id(part)]) if id(part) in tables else part


def _naming(piece: Any) -> _Naming | None:
    """Its own, or that of the Dataset that it wraps."""
    inner, naming = piece, _declared(piece)
    if not naming:
        wrapped = [each for each in getattr(piece, "__dict__", {}).values() if _is_dataset_like(each, piece)]
        if len(wrapped) != 1 or len(pieces := _pieces(inner := wrapped[0])) != 1:
            return None
        naming = _naming(pieces[0])
    if not naming or not len(piece):
        return None
    rows = spread(len(piece))
    labels, listed = [_label(piece[row]) for row in rows], _listed_labels(piece)
    is_borne_out = (
        set(listed or labels) <= set(naming.numbering.values())
        and (inner is piece or labels == [_label(inner[row]) for row in rows])
        and (listed is None or labels == [listed[row] for row in rows])
    )
    return naming._replace(is_borne_out=naming.is_borne_out and is_borne_out)


def _declared(piece: Any) -> _Naming | None:
    if isinstance(numbers := getattr(piece, "class_to_idx", None), Mapping) and numbers:
        return _Naming({str(name): int(number) for name, number in numbers.items()})
    names = getattr(piece, "classes", None)
    if is_hugging_face := isinstance(features := getattr(piece, "features", None), Mapping):
        names = next((getattr(features[key], "names", None) for key in target_keys(features)), None)
    if (
        not isinstance(names, list | tuple | np.ndarray)
        or {type(name) for name in names} - {str, np.str_}
        or not len(names)
    ):
        return None
    numbering = {str(name): number for number, name in enumerate(names)}
    return _Naming(numbering, is_sure=is_hugging_face or list(numbering) == sorted(numbering))


def _is_dataset_like(thing: Any, wrapper: Any) -> bool:
    is_dataset = any(kind.__name__ == "Dataset" for kind in type(thing).__mro__)
    return is_dataset and thing is not wrapper and hasattr(thing, "__len__") and len(thing) == len(wrapper)


def _label_key(sample: Any) -> Any:
    if isinstance(sample, Mapping):
        return next(iter(target_keys(sample)), None)
    return 1 if isinstance(sample, tuple | list) and len(sample) > 1 else None


def _label(sample: Any) -> int | None:
    key = _label_key(sample)
    label = array_of(None if key is None else sample[key])
    if label.dtype.kind not in "iuf" or (label % 1).any():
        return None
    if label.size == 1:
        return int(label.item())
    return int(label.argmax()) if is_one_hot(label) else None


def _listed_labels(dataset: Any) -> list[int] | None:
    listed = array_of(getattr(dataset, "targets", None))
    return listed.tolist() if listed.shape == (len(dataset),) and listed.dtype.kind in "iu" else None
