"""Find the form of the features that a model takes, and how its output reaches the loss and the metrics."""

import re
from collections.abc import Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from functools import partial
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn

from byzmesh.core import BadInput, PluginFailed
from byzmesh.core.plugins import Choice, blamed, seed_globals
from byzmesh.data.dataset import Dataset, Samples, Task
from byzmesh.data.forms import Form
from byzmesh.data.inputs import MASKS, fields_of
from byzmesh.learning.building import Built, as_made, build, own_loss
from byzmesh.learning.config import Wiring
from byzmesh.learning.criteria import Criterion, loss_of, main_output, own_metric, scores_of
from byzmesh.learning.metrics.registry import METRICS
from byzmesh.learning.modes import held_in_eval, to_training
from byzmesh.learning.passing import batch_of
from byzmesh.learning.trial import findings
from byzmesh.learning.trial.calling import calling_of, is_least_at_the_target
from byzmesh.learning.trial.ignoring import ignored_targets
from byzmesh.learning.trial.observing import (
    changed_by_training,
    gives_probabilities,
    shapes_of,
    watching_channels,
)
from byzmesh.learning.trial.ways import Example, described, ways_to_pass


@dataclass(frozen=True)
class Fit:
    """What the trial found."""

    form: Form
    wiring: Wiring
    samples: Samples
    """The few that it was made on, in that form."""
    task: Task
    has_scores: bool
    """The output suits the task's own loss and metrics. With a user's loss it need not."""
    notes: list[str]
    output: Tensor | None
    """What the new model gave in evaluation."""
    estimates_targets: bool
    """In a regression, the output stands for the target. Under a user's loss it may be a logit instead."""


def fit(
    model: Choice, dataset: Dataset, forms: Sequence[Form], loss: Choice | None, metrics: Mapping[str, Choice]
) -> Fit:
    """With the first of the `forms` that works: for the model in float32 if any does, or else as it was built."""
    few, failures = replace(dataset, train=few_of(dataset), test=dataset.test[:0]), []
    for as_float32 in (True, False):
        for form in forms:
            attempt = partial(_fit, model, wiring=Wiring([], False, as_float32), loss=loss, metrics=metrics)
            try:
                found = attempt(few.formed(form))
            except (BadInput, PluginFailed) as error:
                failures.append(error)
                continue
            if form.layout != forms[-1].layout and len(found.task.shape) > 1:
                with suppress(BadInput, PluginFailed):
                    found.notes.extend(
                        _on_the_layout(model, found, attempt(few.formed(replace(form, layout=forms[-1].layout))))
                    )
            return _with_ignored_targets(found, model, loss, dataset.formed(form)) if loss else found
    telling = min(failures[: len(forms)], key=_blame_on_the_form)
    raise BadInput(str(telling)) from telling.__cause__


def few_of(dataset: Dataset) -> Samples:
    """Unlike targets, the largest token, since that may lie beyond an embedding, and a mask that hides something.

    Their number differs from that of the outputs, so that the two axes cannot be taken for each other.
    """
    train = dataset.train
    order = np.argsort(train.strata, kind="stable")
    extremes = []
    for name, x in fields_of(train.x).items():
        place = 0
        if MASKS.get(name):
            place = int(x.argmin())
        elif not train.drawer and x.dtype.kind != "f":
            place = int(x.argmax())
        extremes.append(place // x[0].size)
    rows = [order[0], order[-1], order[len(order) // 2], *extremes]
    return train[np.array(rows + [order[len(order) // 4]] * (dataset.task.classes == len(rows)))]


def _blame_on_the_form(error: Exception) -> int:
    """The error to show is that of the attempt that got furthest."""
    first, last = str(error).splitlines()[0], str(error).splitlines()[-1]
    return 0 if "It was given" not in first else 2 if re.search(r"type|[Ll]ong|Byte|Double", last) else 1


def _fit(model: Choice, few: Dataset, wiring: Wiring, loss: Choice | None, metrics: Mapping[str, Choice]) -> Fit:
    task = few.task
    x, y = batch_of(few.train, task)
    advice = f"It was given {described(x)}."
    blame = partial(blamed, "model", model.name, refusing=True, advice=advice)
    wiring = replace(wiring, loss_module=loss is not None and own_loss(loss, 0).module is not None)
    with blame():
        made = as_made(model, loss, task, 0, replace(wiring, as_float32=False))
        findings.check_parameters(model, made)
        norms = list(findings.norms_in_eval(made.root))
        to_training(made.root, list(held_in_eval(made.root)))
        in_eval = [name for name, layer in made.root.named_modules() if not layer.training]
        notes = [*findings.on_precision(model, made.module, wiring), *findings.on_modes(norms, in_eval)]
        module = made.module.float() if wiring.as_float32 else made.module
        before = shapes_of(module)
        module.eval()
    example, output = _first_pass(model, module, x, y, advice)
    wiring = replace(wiring, in_eval=in_eval, passing=example.passing, lazy=shapes_of(module) != before)
    if wiring.lazy and task.collated:
        raise BadInput(
            f"The model {model.name} makes tensors in its first pass, and agents have no batch of a collate_fn to "
            "make them with. Give its lazy layers their sizes, or pass a batch through it where it is made."
        )
    with blame():
        built = build(model, loss, task, 0, wiring)
        trained = example.output_of(built.module)
    misfits = [each for each in (output, trained) if scores_of(task, False, each, y) is None]
    if misfits and not loss:
        raise findings.misfit(model, task, misfits[0], y)
    functions = {
        name: (f"metric {each.name}", own_metric(task, each), output)
        for name, each in metrics.items()
        if METRICS.is_plugin(each.name)
    }
    own = _function_of(built, loss)
    if loss and own:
        functions["loss"] = (f"loss {loss.name}", own, trained)
    for name, (who, function, given) in functions.items():
        calling, remarks = calling_of(who, function, given, y, few.targets, whole_first=name == "loss")
        wiring, notes = replace(wiring, callings=wiring.callings | {name: calling}), notes + remarks
    has_scores, estimates_targets = scores_of(task, False, output, y) is not None, True
    with blame():
        if loss:
            criterion = loss_of(task, wiring, own, training=True)
            findings.check_gradient(loss, criterion, trained, y, built.root)
            findings.check_mean(loss, criterion, module, example, few)
            if has_scores and task.name == "regression":
                estimates_targets = is_least_at_the_target(criterion, output, y)
        if _has_a_logit_per_answer(task, main_output(output)):
            wiring = replace(wiring, probabilities=gives_probabilities(module, example))
            to_training(made.root, in_eval)
            wiring = replace(wiring, probabilities_in_training=gives_probabilities(module, example))
        built = build(model, loss, task, 0, wiring)
        criterion = loss_of(task, wiring, _function_of(built, loss), training=True)
        changing, numbers = changed_by_training(built, criterion, example)
    notes += [] if loss else findings.on_the_output(model, trained, task)
    wiring = replace(wiring, changing=changing, numbers=numbers)
    return Fit(few.form, wiring, few.train, task, has_scores, notes, main_output(output), estimates_targets)


def _first_pass(model: Choice, module: nn.Module, x: Any, y: Tensor, advice: str) -> tuple[Example, Any]:
    """In the first way of passing the inputs that works."""
    failures: list[Exception] = []
    for passing in ways_to_pass(module, x, model.name):
        example = Example(x, y, passing)
        seed_globals(0)
        try:
            with (
                blamed("model", model.name, refusing=True, advice=advice),
                watching_channels(module, x, f"The model {model.name}. {advice}"),
                torch.no_grad(),
            ):
                return example, example.output_of(module)
        except BadInput as error:
            failures.append(error)
        except PluginFailed as error:  # it got past the ways that only raise
            failures.insert(0, error)
    raise failures[0]


def _function_of(built: Built, loss: Choice | None) -> Criterion | None:
    return (built.loss or own_loss(loss, 0)).function if loss else None


def _with_ignored_targets(found: Fit, model: Choice, loss: Choice, dataset: Dataset) -> Fit:
    if not found.has_scores or not found.estimates_targets or found.task.name == "multilabel":
        return found
    assert found.output is not None
    built = build(model, loss, found.task, 0, found.wiring)
    criterion = loss_of(found.task, found.wiring, _function_of(built, loss), training=False)

    @torch.no_grad()
    def outputs_on(samples: Samples) -> tuple[Any, Tensor]:
        example = Example(*batch_of(samples, found.task), found.wiring.passing)
        return example.output_of(built.module), example.target

    with blamed("model", model.name, refusing=True):
        built.root.eval()
        ignored = ignored_targets(dataset, outputs_on, criterion, found.output[0].numel())
    if ignored is None and dataset.train.y.ndim > 1:
        note = (
            f"The loss {loss.name} leaves some targets out, but not by their value, so the task's metrics would count "
            "them. Give those targets a value of their own."
        )
        return replace(found, has_scores=False, notes=[*found.notes, note])
    return replace(found, wiring=replace(found.wiring, ignored=ignored or []))


def _has_a_logit_per_answer(task: Task, output: Tensor | None) -> bool:
    """Then a model may have put a sigmoid on each."""
    single = task.name == "classification" and output is not None and output.shape[1:] in ((), (1,))
    return single or task.name == "multilabel"


def _on_the_layout(model: Choice, found: Fit, other: Fit) -> Iterator[str]:
    if (
        found.output is not None
        and other.output is not None
        and not torch.allclose(found.output, other.output, atol=1e-5)
    ):
        yield (
            f"The model {model.name} gets samples of the shape {tuple(found.task.shape)}, as the data has them. "
            f"It would also take {tuple(other.task.shape)}: if it was written for that, give it data of that shape."
        )
