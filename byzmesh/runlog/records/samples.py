"""The data that a run was dealt, for a reader or for a resumed run."""

from collections.abc import Iterable
from dataclasses import dataclass, field, replace
from pathlib import Path

import numpy as np

from byzmesh.core import BadInput
from byzmesh.core.streams import stream
from byzmesh.data.dataset import Dataset, Samples, Source
from byzmesh.data.datasets.loading import data_folder_here, load_dataset, open_samples
from byzmesh.data.forms import conventional_form
from byzmesh.learning.models.registry import MODELS
from byzmesh.runlog.records.folder import RunFolder
from byzmesh.runlog.records.plan import Plan


class SamplesLost(BadInput):
    """The data of a run that an earlier release made gives other samples now. What was evaluated then still holds."""


@dataclass(frozen=True)
class RunSamples:
    """What a run is evaluated on: the test set, each honest agent's shard and the validation set."""

    test: Samples
    shards: dict[int, Samples]
    validation: Samples
    site_tests: dict[int, Samples] = field(default_factory=dict)
    """Under `--partition site`: the test rows of each honest agent's site."""


def evaluated_part(samples: RunSamples, plan: Plan) -> RunSamples:
    """What to evaluate on: everything, or one seeded choice of `--eval-samples` from each set."""
    most = plan.settings.eval_samples

    def some(part: Samples, *keys: int) -> Samples:
        if not most or len(part) <= most:
            return part
        return part[np.sort(stream(plan.seed, "evaluation", *keys).choice(len(part), most, replace=False))]

    shards, test = {n: some(samples.shards[n], n) for n in plan.honest}, samples.test
    sites = {n: some(test[np.flatnonzero(test.site == plan.agents[n].site)], n, 1) for n in plan.honest if plan.by_site}
    return RunSamples(some(test), shards, some(samples.validation), sites)


def stored_samples(folder: RunFolder, plan: Plan, data_dir: Path | None) -> RunSamples:
    """From the run's own copies while it has them, and otherwise from the data set."""
    try:
        shards = {n: open_samples(folder.agent_dir(n).shard) for n in plan.honest}
        return RunSamples(open_samples(folder.test_set), shards, open_samples(folder.validation_set))
    except (OSError, ValueError, EOFError):
        return dealt_samples(folder, reload_dataset(plan, data_dir), plan.honest)


def dealt_samples(folder: RunFolder, dataset: Dataset, agents: Iterable[int]) -> RunSamples:
    """The parts of a run's data set, with the shards of these agents."""
    indices = folder.read_shards()
    shards = {n: dataset.train[indices[n]] for n in agents}
    return RunSamples(dataset.test, shards, dataset.train[folder.read_held_out()])


def reload_dataset(plan: Plan, data_dir: Path | None = None) -> Dataset:
    """Load a run's data set again, and refuse it if its fingerprint has changed."""
    data, choice = plan.data, plan.data.choice
    if data_dir and Path(choice.name).is_absolute() and not choice.code:  # a data file that has moved
        choice = replace(choice, name=str(data_dir / Path(choice.name).name))
    dataset = load_dataset(choice, source_of(plan, data_dir), data.split, plan.seed, plan.settings.validation)
    dataset = dataset.formed(data.form or conventional_form(dataset.features, pixels=True))
    if dataset.fingerprint() == data.fingerprint:
        return dataset
    found = f"{choice.name} is no longer the data that this run was trained on."
    if not data.read_by:
        raise BadInput(f"{found} Name a folder that holds the original with --data-dir.")
    raise SamplesLost(
        f"{found} If it has not changed, version {data.read_by} read it in a way that no option gives today, and only "
        "that version can go on with this run. If it has, name a folder that holds the original with --data-dir."
    )


def source_of(plan: Plan, data_dir: Path | None = None) -> Source:
    """Where a run's data is looked for, and how it is read."""
    data = plan.data
    return Source(
        data_dir or data_folder_here(data.folder),
        seed=plan.seed,
        wanted=data.wanted,
        task=data.task.name,
        has_fingerprint=True,
        # The releases gave a user's model its features as they gave them to a built-in one.
        own_model=plan.model.name not in MODELS.functions and not data.read_by,
        own_loss=plan.loss is not None,
    )
