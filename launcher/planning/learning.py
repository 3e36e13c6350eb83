"""The model, the loss, the metrics and the optimizer of a run, fitted to its data."""

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field

from byzmesh.core import BadInput
from byzmesh.core.plugins import Choice, choose
from byzmesh.data.dataset import Dataset, Samples
from byzmesh.data.forms import Form, conventional_form, forms_to_try
from byzmesh.learning.config import Wiring
from byzmesh.learning.metrics import Metric
from byzmesh.learning.metrics.registry import METRICS, by_name
from byzmesh.learning.models import Size
from byzmesh.learning.models.registry import MODELS
from byzmesh.learning.optimizers.registry import OPTIMIZERS
from byzmesh.learning.tasks.registry import TASKS
from byzmesh.runlog.records import MetricPlan, Plan
from launcher.config.experiment import Experiment
from launcher.config.inputs import choices_for
from launcher.planning.algorithm import expected_profile
from launcher.planning.resources import model_size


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
    kind = TASKS[task := dataset.task_name]
    model = choose(MODELS, given.model if "model" in given.model_fields_set else kind.model)
    plain = given.momentum or not expected_profile(given).steps
    optimizer = choose(OPTIMIZERS, given.optimizer or ("sgd" if plain else kind.optimizer))
    if given.momentum and optimizer.name != "sgd":
        raise BadInput(f"--momentum is that of sgd, and {optimizer.name} would ignore it. Leave it out.")
    loss, asked = next(iter(choices_for(given, "loss")), None), choices_for(given, "metric")
    metrics, forms = by_name(kind.metrics, asked), _forms(model, dataset, given.augment)
    for metric in asked:
        if task not in (tasks := Metric.of(METRICS.of(metric)).tasks or (task,)):
            raise BadInput(f"The metric {metric.name} is for {' or '.join(tasks)}, not for {task}. Leave it out.")
    size = None if MODELS.is_plugin(model.name) else model_size(model, (formed := dataset.formed(forms[0])).task)
    own_metrics = {name: metric for name, metric in metrics.items() if METRICS.is_plugin(metric.name)}
    if size and not (loss or own_metrics or OPTIMIZERS.is_plugin(optimizer.name)):
        return Learning(formed, model, size, loss, optimizer, _planned(metrics))
    from byzmesh.learning.flat import FlatModel
    from byzmesh.learning.probing import measure
    from byzmesh.learning.trial.fitting import batch_of, fit

    with trial_numerics():
        found = fit(model, dataset, forms, loss, metrics)
        size = size or measure(
            FlatModel(model, found.task, 0, "cpu", found.wiring), batch_of(found.samples, found.task)[0]
        )
    if given.amp and not found.wiring.as_float32:
        raise BadInput(f"--amp narrows float32, and the model {model.name} does not run in that type. Leave it out.")
    notes = found.notes
    if not found.has_scores:
        if (
            not given.task
            and task == "classification"
            and found.output is not None
            and found.output.shape[1:] in ((), (1,))
        ):
            advice = "Give --task regression if the targets are numbers to predict, or else --task classification."
            raise BadInput(f"The model {model.name} has one output for {found.task.classes} classes. {advice}")
        if built_in := [metric.name for metric in asked if metric not in own_metrics.values()]:
            raise BadInput(f"The output of {model.name} does not suit the metric {built_in[0]}. Write one of your own.")
        notes, metrics = (
            [*notes, f"The model's output does not suit {' and '.join(kind.metrics)}, so that is left out."],
            own_metrics,
        )
    return Learning(
        dataset.formed(found.form), model, size, loss, optimizer, _planned(metrics), found.wiring, found.samples, notes
    )


def rehearse(plan: Plan, learning: Learning) -> None:
    """Take a few real steps with the user's own code, on batches as small as any agent's."""
    if learning.tried_on:
        from byzmesh.learning.trial import rehearsal

        with trial_numerics():
            rehearsal.rehearse(
                plan.training, learning.tried_on, smallest_batch(plan), plan.settings.checkpoint_every > 0
            )


def smallest_batch(plan: Plan) -> int:
    """That of any honest agent."""
    batch = plan.settings.batch_size
    return min(plan.agents[n].samples for n in plan.honest) if batch == "full" else batch


def _forms(model: Choice, dataset: Dataset, augment: bool) -> list[Form]:
    x, is_language = dataset.features, dataset.task_name == "language"
    scaled = (dataset.mean, dataset.std) != (0, 1)
    if is_language and (scaled or dataset.pixels):
        raise BadInput("Tokens cannot be scaled. Leave out the options mean, std and as_image.")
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
