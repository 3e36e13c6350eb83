"""Fit the trigger that a run's attacks declare to its data."""

from collections.abc import Sequence

from attacks.registry import declared_trigger, with_settled_options
from byzmesh.core import BadInput, PluginFailed, as_tensor
from byzmesh.core.plugins import Choice
from byzmesh.data.dataset import Dataset
from byzmesh.learning.trigger_fitting import examined_rows, output_of, patch_of
from byzmesh.learning.triggers import Patch, StoredTrigger
from launcher.config.experiment import Experiment
from launcher.config.inputs import choices_for
from launcher.planning.learning import Learning, trial_numerics
from launcher.planning.neighbourhoods import traits

_SEVERAL = "These attacks have different triggers or targets, and a run measures one. Make them agree."


def trigger_of(given: Experiment, learning: Learning) -> StoredTrigger | None:
    """Also without attackers: such a run shows how often the trigger works by itself."""
    attacks = [attack for attack in choices_for(given, "attack") if traits(attack).trigger]
    if not attacks:
        return None
    if learning.dataset.task_name != "classification" or "accuracy" not in learning.metrics:
        raise BadInput(f"The attack {attacks[0].name} needs a model that predicts classes. Use another --attack.")
    if not learning.dataset.task.is_one_array:
        found = f"The attack {attacks[0].name} stamps one tensor of features, and this data has several inputs or a"
        raise BadInput(f"{found} collate_fn. Use another --attack.")
    first, *others = (_fitted(attack, learning.dataset) for attack in attacks)
    if any(other != first for other in others):
        raise BadInput(_SEVERAL)
    return first


def backdoor_of(given: Experiment) -> Choice | None:
    """For a script, whose agents fit the trigger themselves: the attack that declares it."""
    attacks = [attack for attack in choices_for(given, "attack") if traits(attack).trigger]
    if any(declared_trigger(attack) != declared_trigger(attacks[0]) for attack in attacks if attack != attacks[0]):
        raise BadInput(_SEVERAL)
    return next(iter(attacks), None)


def _fitted(attack: Choice, dataset: Dataset) -> StoredTrigger:
    declared = declared_trigger(attack)
    target = output_of(declared.target, dataset.class_names, attack.name)
    if (dataset.test.y == target).all():
        raise BadInput(f"All test samples are of the class that {attack.name} aims at. Give it another target.")
    if declared.stamp is None:
        return StoredTrigger(target, _patch(dataset, declared.features))
    stored = StoredTrigger(target, attack=with_settled_options(attack))
    x = dataset.task.features(dataset.train[:4].loaded().x)
    try:
        with trial_numerics():
            stored.loaded().stamp(as_tensor(x))  # type: ignore[misc]
    except PluginFailed as error:
        raise BadInput(str(error)) from error
    return stored


def _patch(dataset: Dataset, features: Sequence[str]) -> Patch:
    samples = dataset.task.features(dataset.train[examined_rows(len(dataset.train))].loaded().x)
    return patch_of(samples, features, dataset.encoding.feature_names if dataset.encoding else dataset.feature_names)
