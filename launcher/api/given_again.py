"""A run on objects keeps its data in its maker's cache. Anywhere else, the data is given again."""

from dataclasses import replace
from pathlib import Path
from typing import Any

from byzmesh.core import BadInput
from byzmesh.core.plugins import cargo, choose, store
from byzmesh.core.plugins.loading import load_object
from byzmesh.data.datasets.loading import as_read
from byzmesh.data.datasets.registry import DATASETS
from byzmesh.runlog.records import Plan
from byzmesh.runlog.records.samples import reload_dataset, source_of
from launcher.config.spelling import stored


def take_data(plan: Plan, dataset: Any, data_dir: Path | None) -> None:
    """Put `dataset` into this user's cache for the run, once it has proved to be the data that the run had."""
    if dataset is None:
        return
    had = plan.data.choice
    if not plan.withheld:
        raise BadInput(
            f"This run reads {plan.data.name} itself. Leave the data out, or use --data-dir if it has moved."
        )
    given = choose(DATASETS, str(stored("dataset", dataset)))
    code = given.code
    if had.code in plan.withheld and code != had.code:
        if not store.is_object(had.code):
            raise BadInput(f"This run's samples were written in {plan.data.name}. Give that file, as it was then.")
        if not store.is_object(code):
            code = store.pin(store.keep(as_read(given, source_of(plan, data_dir))))
        _check(replace(plan, data=replace(plan.data, choice=replace(had, code=code))), data_dir)
    if had.code in plan.withheld:
        store.stash_as(had.code, store.content(code))
    if store.is_object(code) and any(plan.withheld.values()):
        for part in cargo.cargo_of(load_object(code)):
            store.stash_part(part)


def _check(plan: Plan, data_dir: Path | None) -> None:
    try:
        reload_dataset(plan, data_dir)
    except BadInput as error:
        advice = "Give the same samples, in the same order and of the same type."
        raise BadInput(f"This is not the data that the run was trained on. {advice}") from error
