"""The user's files and plug-ins that an experiment names."""

import os
from collections.abc import Callable
from dataclasses import replace
from functools import partial
from pathlib import Path

from byzmesh.core import user_path
from byzmesh.core.plugins import Choice, choose, file_of, is_path, moved, split_spec, store
from byzmesh.core.plugins.script_files import pinned
from byzmesh.core.provenance import Provenance, provenance
from byzmesh.core.script import Script, named_file, with_home
from byzmesh.core.settings import RunSettings
from byzmesh.data.datasets.registry import DATASETS
from byzmesh.data.parsers.hugging_face import is_saved
from launcher.config.experiment import Experiment
from launcher.config.spelling import COMPONENTS, FILES


def choices_for(experiment: Experiment, key: str) -> list[Choice]:
    """The components that one setting names: none if it is unset or names no component, and several for `attack`."""
    if key not in COMPONENTS:
        return []
    return [choose(COMPONENTS[key], text) for text in _texts(experiment, key)]


def choices_of(experiment: Experiment) -> list[tuple[str, Choice]]:
    """Each component that was given, with its setting."""
    return [(key, choice) for key in COMPONENTS for choice in choices_for(experiment, key)]


def plugins_of(experiment: Experiment) -> dict[str, str]:
    """Each plug-in's file and the script's, and its code in the store."""
    codes = {str(file_of(COMPONENTS[key], each.name)): each.code for key, each in choices_of(experiment) if each.code}
    script = script_of(experiment)
    return codes | {script.file: script.code} if script else codes


def script_of(settings: RunSettings) -> Script | None:
    """With its code as it is now."""
    return pinned(Script.parse(settings.script)) if settings.script else None


def argument_files(settings: RunSettings) -> dict[int, Path]:
    """The files that a script's arguments name, by their places among those."""
    arguments = Script.parse(settings.script).arguments if settings.script else ()
    named = (with_home(named_file(each)) for each in arguments)
    return {place: Path(name) for place, name in enumerate(named) if os.path.isfile(name)}  # noqa: PTH113


def packages_of(settings: RunSettings) -> dict[str, str]:
    """The installed packages from which its plug-ins come, with their versions. No plug-in is loaded."""
    packages = {}
    for key, registry in COMPONENTS.items():
        for text in _texts(settings, key):
            name = split_spec(registry.parts(text)[1])[0]
            if registry.is_plugin(name) and not store.names_code(name) and (package := registry.installed[name].dist):
                packages[package.name] = package.version
    return packages


def provenance_of(settings: RunSettings) -> Provenance:
    """That of a run with these settings on this machine."""
    return provenance(settings.device, packages_of(settings))


def data_files(experiment: Experiment) -> list[Path]:
    """The data, graph and model files that the experiment reads. Plug-ins are not among them."""
    files = [Path(choice.name) for key, choice in choices_of(experiment) if is_path(COMPONENTS[key], choice.name)]
    others = (*(getattr(experiment, key) for key in FILES), experiment.dataset and test_file(experiment.dataset))
    return [*files, *(path for path in others if isinstance(path, Path)), *argument_files(experiment).values()]


def test_file(dataset: str) -> Path | None:
    """A table's `test=`, which is relative to that table. In a Hugging Face folder it names a split instead."""
    choice = choose(DATASETS, dataset)
    named = is_path(DATASETS, choice.name) and not is_saved(Path(choice.name)) and choice.options.get("test")
    return Path(choice.name).parent / user_path(named) if named else None


def with_moved_files(experiment: Experiment, move: Callable[[str, str], object]) -> Experiment:
    """A copy in which each component's file is replaced by `move(setting, file)`."""
    changes: dict[str, object] = {}
    for key, registry in COMPONENTS.items():
        value = getattr(experiment, key)
        if isinstance(value, tuple):
            changes[key] = tuple(moved(registry, text, partial(move, key)) for text in value)
        elif value:
            changes[key] = moved(registry, value, partial(move, key))
    if experiment.script:
        script = Script.parse(experiment.script)
        changes["script"] = str(replace(script, file=str(move("script", script.file))))
    return experiment.model_copy(update={key: new for key, new in changes.items() if new != getattr(experiment, key)})


def with_absolute_paths(experiment: Experiment) -> Experiment:
    """A copy that means the same from any working folder."""

    def absolute(key: str, file: str) -> object:
        # An object's name is already its path in the run folder.
        return file if file.endswith(".pkl") and not Path(file).exists() else user_path(file).resolve()

    given = {key: getattr(experiment, key) for key in ("data_dir", *FILES)}
    paths = {key: path.resolve() for key, path in given.items() if isinstance(path, Path)}
    return with_moved_files(experiment, absolute).model_copy(update=paths)


def _texts(settings: RunSettings, key: str) -> list[str]:
    value = getattr(settings, key)
    texts = value if isinstance(value, tuple) else [value]
    return [text for text in texts if text]
