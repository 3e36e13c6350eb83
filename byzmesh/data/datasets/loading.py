"""From a checked `--dataset` to a data set, and from the samples that were handed out back to them."""

import os
from dataclasses import replace
from pathlib import Path
from typing import Any
from weakref import WeakValueDictionary

from byzmesh.core import BadInput
from byzmesh.core.files import read_record, write_record
from byzmesh.core.plugins import Choice, blamed, own_random_state, seed_globals, store
from byzmesh.core.streams import stream
from byzmesh.data.conversion import as_raw, parts_of
from byzmesh.data.dataset import Dataset, Samples, Source
from byzmesh.data.datasets.registry import DATASETS
from byzmesh.data.datasets.rows import strips_of
from byzmesh.data.inputs import fields_of
from byzmesh.data.lazy import Drawer, Recipe
from byzmesh.data.parsers.counters import check_frame
from byzmesh.data.parsers.formats import parser_of
from byzmesh.data.parsers.hugging_face import splits_of
from byzmesh.data.preparation import prepared
from byzmesh.data.raw import Raw
from byzmesh.data.splits import validation_rows
from byzmesh.data.standardizing import (
    columns_of,
    scales_features,
    scales_targets,
    with_features_encoded,
    with_targets_standardized,
)
from byzmesh.data.torch_datasets import digest_of, drawer_of

RECIPE = "recipe.json"
_FORMS = "(x_train, y_train, x_test, y_test), a dict with those keys, (x, y), or one or two Datasets"
_kept: dict[object, Dataset | Raw] = {}
_opened = WeakValueDictionary[str, Drawer]()


def load_dataset(choice: Choice, source: Source, split: str, seed: int, validation: float = 0.0) -> Dataset:
    """The chosen data set, split anew by the seed if `split` is `reshuffled`. `normalize` has been applied."""
    options = DATASETS.common_options(choice)
    normalize = options.pop("normalize", None)
    round_to = options.pop("round_to", "float64")
    found = _kept.get(_key(choice, source)) or _read(_plain(choice), replace(source, seed=seed))
    has_units = isinstance(found, Raw) and scales_targets(normalize, source)
    dataset = found if isinstance(found, Dataset) else prepared(found, source, has_units)
    if isinstance(found, Raw) and not found.drawer:
        inputs = zip(*(fields_of(part.x).values() for part in (found.train, found.test) if part), strict=True)
        dataset = replace(dataset, strips=[strips_of(list(parts)) for parts in inputs])
    if source.task not in (None, dataset.task_name):
        raise BadInput(f"{choice.name} is data for {dataset.task_name}, not for {source.task}. Leave --task out.")
    columns = found.columns if isinstance(found, Raw) else None
    if isinstance(found, Raw) and not (columns or source.has_fingerprint):
        check_frame(found.train.x, found.feature_names)
    if split == "reshuffled":
        dataset = dataset.reshuffled(stream(seed, "split"))
    if (options or normalize) and not dataset.task.is_one_array:
        option = next(iter(options), "normalize")
        raise BadInput(
            f"The option {option} is for features that are one array, unlike those of {choice.name}. Leave it out."
        )
    pixels = options.pop("as_image", True if options else dataset.pixels)  # mean and std are those of pixels in [0, 1]
    dataset = replace(dataset, pixels=pixels, **options)
    held_out = validation_rows(len(dataset.train), validation, seed)
    standardize = scales_features(normalize, dataset, columns is not None, source)
    if columns or standardize:
        columns = columns or columns_of(dataset, choice.name)
        dataset = with_features_encoded(dataset, columns, standardize, held_out, round_to)
    if has_units and dataset.task_name == "regression":
        dataset = with_targets_standardized(dataset, held_out)
    return dataset


def as_read(choice: Choice, source: Source) -> Dataset | Raw:
    """The chosen data before it is prepared. As an object, it is a data set that gives the same run."""
    return _read(_plain(choice), source)


def keep_loaded(choice: Choice, source: Source) -> None:
    """Read a stored set once, for later loads in this process and its forks. Not one that may depend on the seed."""
    key = _key(choice, source)
    if choice.name != "synthetic" and key not in _kept:
        forget_loaded()
        found = _read(_plain(choice), source)
        _kept[key] = found.with_fingerprint() if isinstance(found, Dataset) else found


def forget_loaded() -> None:
    """Undo `keep_loaded`."""
    _kept.clear()


def save_samples(samples: Samples, folder: Path) -> None:
    """For `open_samples`. Of lazy samples only the rows are written, with the name of the code that draws them."""
    if samples.drawer and len(samples):
        folder.mkdir(mode=0o700, parents=True, exist_ok=True)
        write_record(folder / RECIPE, samples.drawer.recipe)
    samples.save(folder)


def open_samples(folder: Path) -> Samples:
    """What `save_samples` wrote."""
    samples = Samples.mapped(folder)
    if not (folder / RECIPE).exists():
        return samples
    store.adopt(folder)
    recipe = read_record(folder / RECIPE, Recipe)
    drawer = _opened.get(repr(recipe))
    if drawer is None:
        drawer = _opened[repr(recipe)] = _reopened(recipe)
    return replace(samples, drawer=drawer)


def data_folder_here(recorded: str | None) -> Path | None:
    """The folder that a run recorded if this machine has it, or else BYZMESH_DATA."""
    named = recorded if recorded and Path(recorded).is_dir() else os.environ.get("BYZMESH_DATA")
    return Path(named) if named else None


def _reopened(recipe: Recipe) -> Drawer:
    found = _called(recipe.choice, Source(data_folder_here(recipe.folder), None, recipe.seed, recipe.wanted))
    with blamed("dataset", recipe.choice.name):
        task = recipe.targets.task if recipe.targets else None
        splits = splits_of(found, f"the dataset {recipe.choice.name}")
        drawer = drawer_of(splits.samples(task, recipe) if splits else parts_of(found), recipe)
        if recipe.digest and digest_of(drawer) != recipe.digest:
            advice = "Give every machine the same files, and let any split or shuffle follow from source.seed."
            raise BadInput(f"Here {drawer.where} has other samples than when the run was planned. {advice}")
    return drawer


def _key(choice: Choice, source: Source) -> object:
    return str(_plain(choice)), source.folder, source.task, source.own_model


def _plain(choice: Choice) -> Choice:
    common = DATASETS.common_options(choice)
    return replace(choice, options={key: value for key, value in choice.options.items() if key not in common})


def _called(choice: Choice, source: Source) -> Any:
    if choice.name not in DATASETS.functions and not DATASETS.is_plugin(choice.name):
        path = Path(choice.name)
        return parser_of(path)(path, source, **choice.options)
    return DATASETS.bind(choice)(source)


def _read(choice: Choice, source: Source) -> Dataset | Raw:
    found = _called(choice, source)
    if isinstance(found, Dataset | Raw):
        return found
    folder = str(source.folder) if source.folder else None
    recipe = Recipe(choice, folder, source.seed, source.wanted, several_inputs=source.own_model)
    with blamed("dataset", choice.name, refusing=True), own_random_state():
        seed_globals(source.seed)  # a torch Dataset runs the user's code for every sample
        if splits := splits_of(found, f"the dataset {choice.name}"):
            return splits.raw(source, recipe)
        if raw := as_raw(found, recipe):
            return raw
    size = f" of {len(found)}" if isinstance(found, tuple | list) else ""
    raise BadInput(f"The dataset {choice.name} returned {type(found).__name__}{size}. It must return {_FORMS}.")
