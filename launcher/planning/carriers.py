"""Find the plug-ins that carry the run's samples with them, so that those stay out of its folder."""

from collections.abc import Iterable, Iterator
from contextlib import suppress
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np
from numpy.typing import NDArray

from byzmesh.core import BadInput
from byzmesh.core.plugins import Choice, cargo, store
from byzmesh.core.plugins.loading import load_object
from byzmesh.data.dataset import Dataset
from byzmesh.data.datasets.rows import Marks
from byzmesh.runlog.records import Plan

MOST_CODE_BYTES = 2**17
"""A larger object that gives a data set is taken to hold it, without a look inside."""


def with_carriers(plan: Plan, dataset: Dataset) -> Plan:
    """With the codes that are `withheld`, and the names of all else that its folder will hold."""
    if not plan.codes:
        return plan
    plan = replace(plan, withheld=dict(_carriers(plan, dataset, Marks.of(dataset))))
    return replace(plan, code_files=stored_files(plan))


def stored_files(plan: Plan) -> list[str]:
    """The source files and the objects that its folder will hold."""
    names: list[str] = []
    for code in plan.codes:
        if plan.shareable([code]):
            names += [f"the object {store.undated(code)}"] if store.is_object(code) else store.sources(code)
    return list(dict.fromkeys(names))


def _carriers(plan: Plan, dataset: Dataset, marks: list[Marks]) -> Iterator[tuple[str, str]]:
    """Each code that holds samples, with its copy that lacks them, or with "" where there is no such copy."""
    for code in plan.codes:
        if not store.is_object(code):
            if _are_in(marks, np.array(store.numbers_in(code))):
                yield code, ""
        elif code == plan.data.choice.code:
            if len(store.content(code)) > MOST_CODE_BYTES or _is_data(load_object(code)):
                yield code, ""
        elif rest := cargo.without(load_object(code), partial(_is_samples, dataset, marks)):
            yield code, store.keep_stripped(code, rest)


def refuse_carriers(plan: Plan, others: Iterable[Choice] = ()) -> None:
    """Refuse a plan for separate hosts if the agents' code, or that of `others`, would bring them foreign samples."""
    if plan.data.lazy:
        raise BadInput(
            f"The dataset {store.short_name(plan.data.choice.name)} is a lazy Dataset, so every agent would be given "
            "all of it. Return arrays or a TensorDataset, with --augment or the model for random transforms, and each "
            "agent gets only its own rows."
        )
    for choice in (*plan.run_by_agents, *others):
        if choice.code in plan.withheld:
            advice = (
                "It takes along every variable that it names, as X in X.shape[1]. Name a plain number instead "
                "(features = X.shape[1], outside the function), or take a model's arguments shape and classes."
                if store.is_object(choice.code)
                else "They are written in its file, or in one that it imports. Move them to a data file."
            )
            name = store.short_name(choice.name)
            raise BadInput(f"The plug-in {name} holds samples, and would carry them to other agents. {advice}")


def _is_data(thing: Any) -> bool:
    return not callable(thing) or bool(cargo.cargo_of(thing))


def _is_samples(dataset: Dataset, marks: list[Marks], part: Any, is_make_up: bool) -> bool:
    """A table, anything with an entry for each sample, or anything with a sample's values."""
    if cargo.is_table(part):
        return True
    if isinstance(part, str):
        return dataset.task_name == "language"
    return (not is_make_up and _has_a_row_for_each(part, dataset)) or _are_in(marks, _values(part))


def _are_in(marks: list[Marks], values: NDArray[Any]) -> bool:
    return any(each.are_in(values) for each in marks)


def _has_a_row_for_each(part: Any, dataset: Dataset) -> bool:
    """This finds labels, and features that were scaled or encoded before they became the data set."""
    train = len(dataset.train)
    test = len(dataset.test)
    task = dataset.task
    features = int(np.prod(task.shape))
    if hasattr(part, "shape"):
        shape = tuple(part.shape)
        if shape in ((), (features,), (task.classes,)):
            return False
        rows = shape[0]
        has_records = len(shape) > 1 and np.prod(shape[1:]) == features
    else:
        rows = len(part)
        has_records = isinstance(next(iter(part)), list | tuple | dict)
    is_as_long = rows in (train, test, train + test) and rows >= cargo.LEAST_ITEMS
    return is_as_long or bool(has_records and rows > train)  # as it was before some rows were dropped


def _values(part: Any) -> NDArray[Any]:
    """Empty unless they are numbers."""
    with suppress(TypeError, ValueError, RuntimeError, OverflowError):
        if hasattr(part, "untyped_storage"):  # the pickle of a tensor's slice holds the whole tensor
            return np.asarray(part.new_empty(0).set_(part.untyped_storage()).detach().cpu().float())
        if hasattr(part, "toarray"):
            part = part.tocsr()[:1000].toarray()
        array = np.asarray(part)
        if array.dtype.kind in "fiuO":
            return array.astype(np.float32)
    return np.empty(0)
