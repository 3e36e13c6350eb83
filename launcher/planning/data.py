"""Find the data, and deal it out."""

import os
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from byzmesh.core import BadInput, user_path
from byzmesh.core.plugins import Choice, choose, options, split_spec, with_options
from byzmesh.core.settings import RunSettings
from byzmesh.data.dataset import Dataset, Indices, Progress, Source, Unavailable
from byzmesh.data.datasets.loading import keep_loaded, load_dataset
from byzmesh.data.datasets.registry import DATASETS
from byzmesh.data.partitions.dealing import Dealing
from byzmesh.data.partitions.registry import PARTITIONS
from byzmesh.learning.models.registry import MODELS
from byzmesh.runlog.records import Data
from launcher.config.experiment import Experiment
from launcher.planning.learning import trial_numerics
from launcher.planning.rates import has_badly_scaled_rows, looks_up_features, says_scale


def data_folder(given: str | Path | None) -> Path | None:
    """The folder that `--data-dir` names, or else BYZMESH_DATA."""
    named = given or os.environ.get("BYZMESH_DATA")
    return user_path(named).resolve() if named else None


@dataclass(frozen=True)
class Found:
    """A data set with its features as the user has them, and where it came from."""

    choice: Choice
    source: Source
    dataset: Dataset
    warnings: list[str]


def find_data(experiment: Experiment, holders: int, progress: Progress | None) -> Found:
    """Load the data set. By default that is MNIST, or digits offline."""
    wanted = holders * (experiment.samples or 0)
    task = asked_task(experiment)
    model = choose(MODELS, experiment.model)
    source = Source(
        data_folder(experiment.data_dir),
        progress,
        wanted=wanted,
        task=task,
        own_model=MODELS.is_plugin(model.name),
        own_loss=experiment.loss is not None,
        has_fallback=not experiment.dataset,
    )
    choice = choose(DATASETS, experiment.dataset or "mnist")
    warnings = []
    try:
        dataset = load_dataset(choice, source, experiment.split, experiment.seed, experiment.validation)
    except Unavailable as error:
        if experiment.dataset:
            raise
        warnings = [f"Running on scikit-learn's small digits set, not on MNIST: {error}"]
        choice = Choice("digits")
        dataset = load_dataset(choice, source, experiment.split, experiment.seed)
    found = Found(choice, source, dataset, [*warnings, *dataset.notes])
    if says_scale(choice):
        return found
    if source.own_model:
        return _with_ids_as_given(found, experiment, model)
    if experiment.lr is None and choice.name not in DATASETS.functions and has_badly_scaled_rows(dataset):
        return _loaded_again(found, experiment, normalize=True)
    return found


def keep_data(given: RunSettings, progress: Progress = lambda name, done, total: None) -> None:
    """Read the data now for all later plans that name it, until `forget_loaded`. A user's code is not run.

    It may download, as a run may: offline, Hugging Face's library falls back on whatever its cache holds.
    """
    if given.dataset is None or DATASETS.is_plugin(split_spec(given.dataset)[0]):
        return
    own_model = MODELS.is_plugin(split_spec(given.model)[0])
    source = Source(data_folder(given.data_dir), progress, task=asked_task(given), own_model=own_model)
    with suppress(BadInput):  # the plan will say why
        keep_loaded(choose(DATASETS, given.dataset), source)


def _loaded_again(found: Found, experiment: Experiment, normalize: bool) -> Found:
    choice = with_options(found.choice, normalize=normalize)
    dataset = load_dataset(choice, found.source, experiment.split, experiment.seed, experiment.validation)
    return replace(found, choice=choice, dataset=dataset)


def _with_ids_as_given(found: Found, experiment: Experiment, model: Choice) -> Found:
    """A table's numbers are not standardized for a model that looks them up, as an embedding does."""
    encoding = found.dataset.encoding
    if not (encoding and encoding.means):
        return found
    with trial_numerics():
        if not looks_up_features(model, found.dataset.task):
            return found
    found = _loaded_again(found, experiment, normalize=False)
    if (found.dataset.train.x % 1).any():
        name = Path(found.choice.name).name
        raise BadInput(
            f"The model {model.name} may take columns of {name} for ids, which must not be scaled. "
            "Give the data set the option normalize=false to leave all columns as they are, or else normalize=true."
        )
    return found


def asked_task(experiment: RunSettings) -> str | None:
    """`--task`, or the one that a built-in language model implies."""
    built_in = MODELS.functions.get(split_spec(experiment.model)[0])
    return experiment.task or ("language" if hasattr(built_in, "on_tokens") else None)


def described(found: Found, dataset: Dataset, split: str) -> Data:
    """What the plan records of a data set that is in its final form."""
    return Data(
        choice=found.choice,
        name=Path(found.choice.name).name,
        folder=str(found.source.folder) if found.source.folder else None,
        split=split,
        fingerprint=dataset.fingerprint(),
        task=dataset.task,
        class_names=dataset.class_names,
        wanted=found.source.wanted,
        item_bytes=dataset.features.itemsize,
        test_counts=dataset.test.class_counts(slice(None), dataset.strata),
        form=dataset.form,
        encoding=dataset.encoding,
        stratum_names=dataset.stratum_names,
        site_names=dataset.site_names,
        feature_names=dataset.feature_names,
        lazy=dataset.train.drawer is not None,
        collated_batch=(dataset.batch_sizes[1] or dataset.batch_sizes[0]) if dataset.is_collated else None,
    )


def on_the_features(given: NDArray[Any], dataset: Dataset) -> Iterator[str]:
    """What the user should know about how the `given` features reach the model."""
    if given.dtype == np.uint8 and dataset.pixels is None and dataset.task.is_one_array:
        if dataset.form.pixels:
            yield "The uint8 features look like images, so they are divided by 255. as_image=false stops that."
        else:
            yield "The uint8 features do not look like images, so they are not divided by 255. as_image=true does that."


def on_the_batches(settings: RunSettings, dataset: Dataset) -> Iterator[str]:
    """Where the user has named two sizes."""
    if (own := dataset.batch_sizes[0]) not in (None, settings.batch_size):
        yield f"--batch-size {settings.batch_size} takes the place of the DataLoader's batch_size={own}."


def partition_of(experiment: RunSettings, dataset: Dataset | None) -> str:
    """The one that was named. Otherwise data with sites is dealt by them, so that no row leaves its site."""
    if experiment.partition:
        return experiment.partition
    if experiment.script:  # with a larger shard, an epoch would outlast the honest neighbours' but not the attack
        return "dirichlet-equal"
    return "site" if dataset and dataset.train.site is not None else "dirichlet"


def dealing_of(experiment: RunSettings, partition: str, holders: int) -> Dealing:
    """With `--beta` as the option of a built-in partition that takes it."""
    choice = choose(PARTITIONS, partition)
    if choice.name in PARTITIONS.functions and "beta" in options(PARTITIONS, choice):
        choice = with_options(choice, beta=experiment.beta)
    return Dealing(choice, experiment.seed, holders, experiment.samples)


def deal(experiment: Experiment, dataset: Dataset, held_out: Indices, holders: list[int], agents: int) -> list[Indices]:
    """One shard per agent: empty for those that are not holders, unless attackers get samples of their own."""
    pool = np.delete(np.arange(len(dataset.train)), held_out)
    dealing = dealing_of(experiment, partition_of(experiment, dataset), len(holders))
    train = dataset.train
    sites = None if train.site is None else train.site[pool]
    units = dataset.task.units
    targets = units.restored(train.y[pool]) if units else train.y[pool]
    shards = dict(zip(holders, dealing.shards(train.strata[pool], dataset.strata, targets, sites), strict=True))
    if experiment.holders == "iid-attackers":
        for n in set(range(agents)) - set(holders):
            shards[n] = dealing.random_shard(n, len(pool))
    return [pool[shards[n]] if n in shards else pool[:0] for n in range(agents)]
