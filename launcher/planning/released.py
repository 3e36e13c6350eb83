"""An experiment that version 0.1.0 or 0.2.0 stored, with the defaults of those versions written out."""

from pathlib import Path
from typing import Any

from byzmesh.algorithms.registry import ALGORITHMS
from byzmesh.core.migrations import RELEASED_OPTIONS, released_data_options
from byzmesh.core.plugins import Choice, Registry, choose, is_path, split_spec, with_options
from byzmesh.data.dataset import Indices
from byzmesh.data.datasets.registry import DATASETS
from byzmesh.learning.models import Rates
from byzmesh.rules.registry import RULES
from launcher.config.experiment import Experiment, ReleasedExperiment
from launcher.planning.algorithm import declared_profile
from launcher.planning.learning import Learning
from launcher.planning.rates import step_size, weight_decay
from topologies.registry import TOPOLOGIES

_OLD_DEFAULTS = (
    "This takes the defaults of version 0.2.0, since its file or its study's folder has format 1. For today's, "
    "delete the line `format: 1`, or give the study another --out."
)
_TODAYS_READING = (
    "Your data and graph files are read by today's rules, which may give other samples or edges than an earlier "
    "version did. The changelog lists where. To be sure of the same ones, use `launch resume` on the run's folder."
)
_LINEAR = Rates(sgd=lambda shape, power, **options: 1.0, l2=0.01)
_NEURAL = Rates(l2=5e-4)


def spelled_out(experiment: Experiment) -> Experiment:
    """Today's settings that mean the same, but for the `released_rates`. Any other experiment stays as it is."""
    if not isinstance(experiment, ReleasedExperiment):
        return experiment
    changes: dict[str, Any] = {
        "dataset": experiment.dataset and released_dataset(experiment.dataset),
        "algorithm": _with_released_options(ALGORITHMS, experiment.algorithm),
        "rule": experiment.rule and _with_released_options(RULES, experiment.rule),
    }
    profile = declared_profile(experiment)
    if experiment.attackers and not experiment.rule and profile and profile.aggregates:
        changes["rule"] = "ios"
    if experiment.tolerance == "max" and not experiment.attackers:
        changes["tolerance"] = None
    if experiment.duration and experiment.eval_every == 100:
        changes["eval_every"] = None
    named = experiment.model_fields_set | {*changes, "placement", "tolerance", "eval_every", "batch_size"}
    return Experiment.model_construct(named, **dict(experiment) | changes)


def released_rates(given: Experiment, learning: Learning, shards: list[Indices]) -> dict[str, float]:
    """Those of `lr`, `l2` and `init` that were left open. They hang on the data."""
    rates = _LINEAR if learning.size.convex else _NEURAL
    found = {"lr": step_size(rates, learning, shards, power=0.0), "l2": weight_decay(rates, learning)}
    if learning.size.convex:
        found["init"] = 0.0
    return {key: value for key, value in found.items() if getattr(given, key) is None}


def released_remarks(given: Experiment) -> list[str]:
    """What the user should know about an experiment of format 1."""
    has_own_data = given.dataset and _is_users(_split(given.dataset)[0])
    if has_own_data or is_path(TOPOLOGIES, _split(given.topology)[0]):
        return [_OLD_DEFAULTS, _TODAYS_READING]
    return [_OLD_DEFAULTS]


def _with_released_options(registry: Registry, text: str) -> str:
    name = split_spec(registry.parts(text)[1])[0]
    if name not in RELEASED_OPTIONS:
        return text
    choice = choose(registry, text)
    return str(with_options(choice, **RELEASED_OPTIONS[name] | choice.options))


def released_dataset(text: str) -> str:
    """A value of `--dataset` with the options that scale its samples as they were scaled then. Nothing is read."""
    name, options = _split(text)
    if not _is_users(name):
        return text
    return str(Choice(name, released_data_options(options)))


def _split(text: str) -> tuple[str, dict[str, str]]:
    if "=" not in text or Path(text).is_file():
        return text.strip(), {}
    return split_spec(text)


def _is_users(name: str) -> bool:
    return name == "hf" or DATASETS.is_plugin(name) or is_path(DATASETS, name)
