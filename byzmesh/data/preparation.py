"""From a user's data as it is to a data set for one task."""

import re
from dataclasses import replace
from typing import Any

import numpy as np
from numpy.typing import NDArray

from byzmesh.core import BadInput
from byzmesh.core.text import gist
from byzmesh.data.dataset import FEW, Dataset, Indices, Samples, Source
from byzmesh.data.inputs import fields_of, input_beside, inputs_in
from byzmesh.data.raw import Part, Raw
from byzmesh.data.splits import held_apart
from byzmesh.data.targets import Targets, derived_task, targets_of
from byzmesh.data.units import Units

MOST_RANGES = 10


def prepared(raw: Raw, source: Source, scales_targets: bool) -> Dataset:
    """Check it, encode its targets and sites, and hold a test set out if it has none. Features stay as they are.

    With `scales_targets`, those of a regression stay in float64, to be standardized after the last split.
    """
    parts = {"_train": raw.train, "_test": raw.test} if raw.test else {"": raw.train}
    for suffix, part in parts.items():
        _check(part, suffix, raw)
    if raw.test:
        _check_alike(raw.train, raw.test, raw.where)
    given, notes = np.concatenate([part.y for part in parts.values()]), list(raw.notes)
    first = input_beside(raw.train.x[:FEW], raw.train.y[:FEW]), given[:FEW]
    if raw.drawer:  # random windows of a text are tokens with their next ones only within one draw
        first = raw.drawer.first(raw.train.x[:FEW], given.shape[1:])
        given[: len(first[1])] = first[1]
    task = source.task or raw.task
    if not task:
        # A table's labels are always floats. In code, as in PyTorch, an integer type stands for classes.
        may_be_classes = given.dtype.kind != "f" or raw.has_classes
        task, remarks = derived_task(first[0], given, raw.where, may_be_classes)
        notes += remarks
    targets = targets_of(task, first[0], given, raw.where)
    if targets.shift:
        notes.append("The targets repeat the input tokens, so the task's own loss and metrics move them on by one.")
    is_exact = scales_targets and task == "regression"
    y = given.astype(np.float64) if is_exact else targets.encode(given, raw.where)
    site, site_names = _sites([part.site for part in parts.values()], raw.where)
    names = _names(targets, raw.names)
    stratum, stratum_names = strata_of(task, y, names)
    drawer = raw.drawer and replace(raw.drawer, recipe=replace(raw.drawer.recipe, targets=targets))
    rest = Samples(np.empty(len(y)), y, site, stratum, drawer)
    if raw.test:
        size = len(raw.train.y)
        train, test = replace(rest[:size], x=raw.train.x), replace(rest[size:], x=raw.test.x)
    else:
        pool = replace(rest, x=raw.train.x)
        testing = held_apart(pool.strata, raw.where) if site is None else held_apart(site, raw.where, pool.strata)
        train, test = pool[np.flatnonzero(~testing)], pool[np.flatnonzero(testing)]
    outputs = max(targets.outputs, len(names))
    dataset = Dataset(train, test, names, 0.0, 1.0, notes, task, outputs, stratum_names, site_names, pixels=None)
    dataset = replace(dataset, batch_sizes=raw.batch_sizes, has_unequal_targets=raw.has_unequal_targets)
    return replace(dataset, targets=targets, feature_names=raw.feature_names)


def _check(part: Part, suffix: str, raw: Raw) -> None:
    for key, x in fields_of(part.x).items():
        _check_features(x, f"The input {key} of " * bool(key) + f"x{suffix} in {raw.where}", may_lack=bool(raw.columns))
    for other, array in (("y", part.y), ("site", part.site)):
        if array is not None and array.shape[:1] != part.x.shape[:1]:
            found = f"x{suffix} has {len(part.x)} samples and {other}{suffix} {len(array) if array.ndim else 'no axis'}"
            raise BadInput(f"{raw.where}: {found}. Give one of each per sample, with samples along the first axis.")


def _check_features(x: NDArray[Any], name: str, may_lack: bool) -> None:
    if x.dtype.kind not in "fiub" or x.ndim == 0 or x.size == 0:
        raise BadInput(f"{name} is {x.dtype} {x.shape}. It must hold numbers, one sample per row.")
    if x.dtype.kind == "f" and not may_lack and not max(float(x.max()), -float(x.min())) < 3.4e38:
        row = np.argwhere(~(abs(x.astype(np.float64)) < 3.4e38))[0][0]
        raise BadInput(f"{name} is not finite in sample {row}. Drop or fill such samples.")


def _described(x: NDArray[Any]) -> str:
    inputs = (f"{each.name}: {each.dtype} {tuple(each.shape)}" for each in inputs_in(x))
    return ", ".join(inputs) or f"{x.dtype} {x.shape[1:]}"


def _check_alike(train: Part, test: Part, where: str) -> None:
    is_alike = train.x.shape[1:] == test.x.shape[1:] and (train.x.dtype == np.uint8) == (test.x.dtype == np.uint8)
    if not is_alike or inputs_in(train.x) != inputs_in(test.x):
        found = f"training samples are {_described(train.x)}, but test samples are {_described(test.x)}"
        raise BadInput(f"{where}: {found}. Store both alike.")
    if (train.y.dtype.kind == "U") != (test.y.dtype.kind == "U"):
        raise BadInput(f"{where}: one of y_train and y_test holds text and the other numbers. Store both alike.")
    if train.y.shape[1:] != test.y.shape[1:]:
        raise BadInput(f"{where}: y_train has the shape {train.y.shape} and y_test {test.y.shape}. Store both alike.")


def _names(targets: Targets, given: list[str]) -> list[str]:
    if targets.task == "classification":
        named = all(isinstance(each, int) and 0 <= each < len(given) for each in targets.classes)
        return [given[int(each)] if named else str(each) for each in targets.classes]
    if targets.task == "language" or len(given) == targets.outputs:
        return given
    return list(map(str, range(targets.outputs)))


def _sites(parts: list[NDArray[Any] | None], where: str) -> tuple[Indices | None, list[str]]:
    """Numbered in the natural order of their names, in which s2 comes before s10."""
    given = [part for part in parts if part is not None]
    if not given:
        return None, []
    if len(given) < len(parts):
        raise BadInput(f"{where} has sites for only one of its training and test sets. Give site_train and site_test.")
    for part in given:
        if part.size != len(part) or part.dtype.kind not in "fiubU" or (part != part).any():
            raise BadInput(f"The sites in {where} must be one name or number per sample, with none missing.")
    whole = [part.astype(np.int64) if part.dtype.kind == "f" and not (part % 1).any() else part for part in given]
    found, places = np.unique(np.concatenate([part.astype(str).ravel() for part in whole]), return_inverse=True)
    names, spellings = sorted(found.tolist(), key=_natural), dict[str, str]()
    for name in names:
        if (other := spellings.setdefault(gist(name), name)) != name:
            raise BadInput(f"{where} has the sites {other!r} and {name!r}. Spell it one way, or tell them apart.")
    numbers = {name: number for number, name in enumerate(names)}
    return np.array([numbers[name] for name in found], np.int64)[places], names


def _natural(name: str) -> list[Any]:
    pieces = re.split(r"([0-9]{1,100})", name)
    return [int(piece) if place % 2 else piece.casefold() for place, piece in enumerate(pieces)]


def strata_of(task: str, y: NDArray[Any], names: list[str]) -> tuple[Indices | None, list[str]]:
    """What stands in for classes, so that every partition has a meaning for every task."""
    if task == "classification":
        return None, []
    if task == "language":
        return np.zeros(len(y), np.int64), ["text"]
    if task == "multilabel":
        rarest = np.where(y.any(axis=1), np.where(y > 0, y.sum(axis=0), np.inf).argmin(axis=1), len(names))
        used, stratum = np.unique(rarest, return_inverse=True)
        return stratum, [[*names, "none"][label] for label in used]
    rows = y.reshape(len(y), -1)
    if y.dtype == np.float64 and rows.shape[1] > 1:  # no output's unit may decide the groups
        rows = Units.of(rows).standardized(rows)
    values, ranges = rows.mean(axis=1), min(MOST_RANGES, max(1, len(y) // 25))
    edges = np.unique(np.quantile(values, np.arange(ranges) / ranges, method="lower"))
    return np.searchsorted(edges, values, "right") - 1, _range_names(edges)


def _range_names(edges: NDArray[Any]) -> list[str]:
    """With as many digits as it takes to tell them apart."""
    for digits in range(3, 18):
        names = [f"from {low:.{digits}g}" for low in edges]
        if len(set(names)) == len(names):
            break
    return names
