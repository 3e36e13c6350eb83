"""The model, the loss, the metrics and the optimizer of a run, fitted to its data."""

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field, replace
from typing import TYPE_CHECKING

import numpy as np

from byzmesh.core import BadInput
from byzmesh.core.plugins import Choice, choose
from byzmesh.data.dataset import Dataset, Samples
from byzmesh.data.forms import AS_GIVEN, Form, conventional_form, forms_to_try
from byzmesh.data.targets import IGNORED
from byzmesh.learning.config import Wiring
from byzmesh.learning.metrics import Metric
from byzmesh.learning.metrics.registry import METRICS, by_name
from byzmesh.learning.models import Size, image_shape
from byzmesh.learning.models.registry import MODELS
from byzmesh.learning.optimizers.registry import OPTIMIZERS
from byzmesh.learning.tasks.registry import TASKS
from byzmesh.runlog.records import MetricPlan
from launcher.config.experiment import Experiment
from launcher.config.inputs import choices_for
from launcher.planning.algorithm import expected_profile
from launcher.planning.cost import model_size

if TYPE_CHECKING:
    from byzmesh.learning.trial.fitting import Fit


@dataclass(frozen=True)
class Learning:
    """What is trained, and on features of which form."""

    dataset: Dataset
    model: Choice
    size: Size
    loss: Choice | None
    optimizer: Choice
    metrics: dict[str, MetricPlan]
    wiring: Wiring = field(default_factory=Wiring)
    tried_on: Samples | None = None
    """The samples of the trial, if any code of the user's called for one."""
    notes: list[str] = field(default_factory=list)


def learning_of(given: Experiment, dataset: Dataset) -> Learning:
    """Choose what was left open by the task, and try the user's own code on a few samples."""
    task = dataset.task_name
    kind = TASKS[task]
    model = choose(MODELS, given.model if "model" in given.model_fields_set else kind.model)
    plain = given.momentum or not expected_profile(given).steps
    optimizer = choose(OPTIMIZERS, given.optimizer or ("sgd" if plain else kind.optimizer))
    if given.momentum and optimizer.name != "sgd":
        raise BadInput(f"--momentum is that of sgd, and {optimizer.name} would ignore it. Leave it out.")
    loss = next(iter(choices_for(given, "loss")), None)
    asked = choices_for(given, "metric")
    metrics = by_name(kind.metrics, asked)
    forms = _forms(model, dataset, given.augment)
    for metric in asked:
        if task not in (tasks := Metric.of(METRICS.of(metric)).tasks or (task,)):
            raise BadInput(f"The metric {metric.name} is for {' or '.join(tasks)}, not for {task}. Leave it out.")
    size = None
    if not MODELS.is_plugin(model.name):
        formed = dataset.formed(forms[0])
        size = model_size(model, formed.task)
    own_metrics = {name: metric for name, metric in metrics.items() if METRICS.is_plugin(metric.name)}
    if size and not (loss or own_metrics or OPTIMIZERS.is_plugin(optimizer.name)):
        learning = Learning(formed, model, size, loss, optimizer, _planned(metrics))
    else:
        learning = _tried(given, dataset, forms, model, size, loss, optimizer, metrics)
    if dataset.has_unequal_targets and not loss:
        _check_padding(learning.dataset)
    if given.augment:
        _check_augment(learning.dataset)
    return learning


def _tried(
    given: Experiment,
    dataset: Dataset,
    forms: list[Form],
    model: Choice,
    size: Size | None,
    loss: Choice | None,
    optimizer: Choice,
    metrics: dict[str, Choice],
) -> Learning:
    """`size` is that of a built-in model."""
    from byzmesh.learning.flat import FlatModel
    from byzmesh.learning.passing import batch_of
    from byzmesh.learning.probing import measure
    from byzmesh.learning.trial.fitting import fit

    with trial_numerics():
        found = fit(model, dataset, forms, loss, metrics)
        if not size or found.wiring.loss_module:
            flat = FlatModel(model, found.task, 0, "cpu", found.wiring, loss)
            measured = measure(flat, batch_of(found.samples, found.task)[0], len(found.samples))
            size = replace(size or measured, entries=measured.entries, statistics=measured.statistics)
    if given.amp and not found.wiring.as_float32:
        raise BadInput(f"--amp narrows float32, and the model {model.name} does not run in that type. Leave it out.")
    is_one_value = found.output is not None and found.output.shape[1:] in ((), (1,))
    if is_one_value and not (found.has_scores or given.task) and dataset.task_name == "classification":
        advice = "Give --task regression if the targets are numbers to predict, or else --task classification."
        raise BadInput(f"The model {model.name} has one output for {found.task.classes} classes. {advice}")
    asked = [metric.name for metric in choices_for(given, "metric")]
    notes = found.notes
    unsuited = [name for name, metric in metrics.items() if not _suits(metric, found, dataset, metric.name in asked)]
    if wanted := [metrics[name].name for name in unsuited if metrics[name].name in asked]:
        raise BadInput(f"The output of {model.name} does not suit the metric {wanted[0]}. Write one of your own.")
    if unsuited:
        notes = [*notes, f"The model's output does not suit {' and '.join(unsuited)}, so that is left out."]
    planned = _planned({name: metric for name, metric in metrics.items() if name not in unsuited})
    formed = dataset.formed(found.form)
    return Learning(formed, model, size, loss, optimizer, planned, found.wiring, found.samples, notes)


def _suits(metric: Choice, found: "Fit", dataset: Dataset, is_asked: bool) -> bool:
    """r2 takes each output by itself, and so needs all of them in every sample."""
    if METRICS.is_plugin(metric.name):
        return True
    has_gaps = found.task.classes > 1 and (bool(found.wiring.ignored) or dataset.has_unequal_targets)
    return found.has_scores and (found.estimates_targets or is_asked) and not (has_gaps and metric.name == "r2")


def _check_padding(dataset: Dataset) -> None:
    """Of targets of unequal lengths. The task's own loss leaves out only −100, and that only under language."""
    if dataset.task_name != "language":
        found = "The targets have unequal lengths, and the task's loss would count their padding."
        raise BadInput(f"{found} Give a --loss that leaves it out.")
    lacking = (dataset.train.y == IGNORED).sum(axis=1)
    y = dataset.train[np.array([lacking.argmin(), lacking.argmax()])].loaded().y
    if lacking.min() < lacking.max() and not (y == IGNORED).any():
        advice = f"Pad them with {IGNORED}, or give a --loss that ignores the padding."
        raise BadInput(f"The collate_fn pads the targets with a token that the task's loss would count. {advice}")


def _check_augment(dataset: Dataset) -> None:
    """A target must either stay as it is when its image moves, or be a mask that can move with it."""
    task, y = dataset.task, dataset.train.y
    advice = "Leave --augment out, and move image and target together in a Dataset's __getitem__."
    if not task.is_one_array:
        raise BadInput(
            f"--augment moves one array of images, and this data has several inputs or a collate_fn. {advice}"
        )
    _, height, width = image_shape(task.shape, "--augment")
    if task.name == "regression" and not (task.are_masks(y) and not (y % 1).any()):
        found = "--augment shifts and mirrors images, and cannot know what that does to these targets, which may be"
        raise BadInput(f"{found} places or angles. {advice}")
    if task.name == "multilabel" and task.classes == height * width:
        raise BadInput(f"--augment would move each image away from its labels, of which each pixel has one. {advice}")


def _forms(model: Choice, dataset: Dataset, augment: bool) -> list[Form]:
    x = dataset.features
    is_language = dataset.task_name == "language"
    scaled = (dataset.mean, dataset.std) != (0, 1)
    if is_language and (scaled or dataset.pixels):
        raise BadInput("Tokens cannot be scaled. Leave out the options mean, std and as_image.")
    if not dataset.task.is_one_array:
        if not MODELS.is_plugin(model.name):
            advice = "Give a --model of your own, or the Dataset without its DataLoader."
            raise BadInput(
                f"A DataLoader of this data has its own collate_fn, and {model.name} takes plain samples. {advice}"
            )
        return [Form(AS_GIVEN)] if dataset.is_collated else [Form(AS_GIVEN), Form("float32")]
    if MODELS.is_plugin(model.name):
        forms = forms_to_try(x, dataset.pixels, scaled)
        if dataset.encoding and not scaled and not (x[:1000] % 1).any() and not (x % 1).any():
            forms.append(Form("int64"))  # a table has only floats, but its numbers may be tokens
        return [form for form in forms if form.layout == conventional_form(x, dataset.pixels).layout or not augment]
    if hasattr(MODELS.of(model), "on_tokens") != is_language:
        wanted = "gru, transformer or a model of your own" if is_language else "another --model"
        raise BadInput(f"The model {model.name} is not for the task {dataset.task_name}. Use {wanted}.")
    return [Form("int64") if is_language else conventional_form(x, dataset.pixels)]


def _planned(metrics: dict[str, Choice]) -> dict[str, MetricPlan]:
    return {name: MetricPlan(metric, Metric.of(METRICS.of(metric)).better) for name, metric in metrics.items()}


@contextmanager
def trial_numerics() -> Iterator[None]:
    """With one thread, since a process that has used more cannot fork, and under random states of its own."""
    from byzmesh.core.plugins import seed_globals
    from byzmesh.learning.numerics import numerics

    with numerics(1):
        seed_globals(0)
        yield
