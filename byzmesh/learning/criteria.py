"""A run's loss and metrics, as functions of whatever its model returns."""

import math
from collections.abc import Callable, Mapping
from functools import partial
from typing import Any

import torch
from torch import Tensor

from byzmesh.core.nested import mapped
from byzmesh.core.plugins import Choice
from byzmesh.data.dataset import Task
from byzmesh.data.targets import IGNORED
from byzmesh.learning.config import Calling, TargetForm, Wiring
from byzmesh.learning.metrics.registry import METRICS
from byzmesh.learning.tasks.registry import TASKS
from byzmesh.learning.units import restored

Criterion = Callable[[Any, Tensor], Tensor]
"""From an output and its target to their mean, or to one value per sample."""


def main_output(output: Any) -> Tensor | None:
    """The tensor itself, the `logits` of an object or a dict, or the first of a tuple. None if there is none."""
    if isinstance(output, Tensor):
        return output
    if hasattr(output, "logits"):
        return main_output(output.logits)
    if isinstance(output, Mapping):
        keys = [key for key in ("logits", "out", "output") if key in output] or list(output) * (len(output) == 1)
        return main_output(output[keys[0]]) if keys else None
    return main_output(output[0]) if isinstance(output, tuple | list) and output else None


def with_main_output(output: Any, new: Tensor) -> Any:
    """A copy of the output with another main tensor."""
    main = main_output(output)
    return mapped(lambda leaf: new if leaf is main else leaf, output)


def scores_of(task: Task, probabilities: bool, output: Any, target: Tensor) -> Tensor | None:
    """The output as the task's own loss and metrics take it. None if it does not fit them."""
    if (main := _widened(main_output(output))) is None:
        return None
    return TASKS[task.name].scores(
        main.logit(eps=1e-7) if probabilities else main, target, task.least_outputs or task.classes
    )


def loss_of(task: Task, wiring: Wiring, own: Criterion | None, training: bool) -> Criterion:
    """The user's `own` loss, or else the task's. In evaluation that one gives a value per sample."""
    if own:
        return partial(called, own, wiring.callings["loss"])
    probabilities = wiring.probabilities_in_training if training else wiring.probabilities
    return partial(_on_scores, partial(TASKS[task.name].loss, per_sample=not training), task, probabilities)


def metric_of(task: Task, wiring: Wiring, name: str, metric: Choice) -> Criterion:
    """A user's metric gets the output as the model gave it. A built-in one gets the task's scores, where they count."""
    if name in wiring.callings:
        return partial(called, own_metric(task, metric), wiring.callings[name])
    function = METRICS.bind(metric)
    if wiring.ignored:
        function = partial(_where_counted, function, task, wiring)
    return in_units(partial(_on_scores, function, task, wiring.probabilities), task)


def counts_of(task: Task, wiring: Wiring, target: Tensor) -> Tensor | None:
    """How many entries of each sample's target count. None if all do."""
    if task.name != "language" and not wiring.ignored:
        return None
    return _counted(task, wiring, target).reshape(len(target), -1).sum(dim=1)


def own_metric(task: Task, metric: Choice) -> Criterion:
    """A user's metric. It gets the user's units: in float32, unless that would lose the targets' differences."""
    function: Criterion = METRICS.bind(metric)
    return in_units(function, task, task.units.dtype) if task.units else function


def in_units(function: Criterion, task: Task, dtype: str = "float64") -> Criterion:
    """The function on outputs and targets in the user's units, if the model is trained on standardized targets."""
    units = task.units
    if units is None:
        return function
    return lambda output, target: function(restored(output, units, dtype), restored(target, units, dtype))


def called(function: Criterion, calling: Calling, output: Any, target: Tensor) -> Tensor:
    """A user's function, on copies, since it may write to them."""
    main = _widened(main_output(output))
    if calling.labels:
        target = target.new_tensor(calling.labels)[target]
    if calling.unshifted:
        target = target.roll(1, dims=1)
    target = _in_form(target, calling.target, main) if main is not None else target
    return function(output if calling.whole_output or main is None else main.clone(), target.clone())


def _counted(task: Task, wiring: Wiring, target: Tensor) -> Tensor:
    counted = target >= 0 if task.name == "language" else torch.ones_like(target, dtype=torch.bool)
    for value in wiring.ignored:
        counted &= target != value
    return counted


def _where_counted(function: Criterion, task: Task, wiring: Wiring, scores: Tensor, target: Tensor) -> Tensor:
    counted = _counted(task, wiring, target)
    if task.name == "language":
        return function(scores, target.where(counted, IGNORED))
    return function(scores[counted], target[counted]) if counted.any() else torch.tensor(math.nan)


def _widened(output: Tensor | None) -> Tensor | None:
    """Under `--amp` the loss stays in float32: bfloat16 would round the targets, and a probability of 1 − ε to 1."""
    if output is None or output.dtype not in (torch.bfloat16, torch.float16):
        return output
    return output.float() if torch.is_autocast_enabled(output.device.type) else output


def _in_form(target: Tensor, form: TargetForm, output: Tensor) -> Tensor:
    if form in ("as stored", "whole numbers"):
        return target if form == "as stored" else target.long()
    if form == "one-hot":
        target = torch.nn.functional.one_hot(target, output.shape[-1])
    return target.reshape({"like the output": output.shape, "column": (-1, 1)}.get(form, target.shape)).to(output.dtype)


def _on_scores(function: Criterion, task: Task, probabilities: bool, output: Any, target: Tensor) -> Tensor:
    if (scores := scores_of(task, probabilities, output, target)) is None:
        raise ValueError(f"The output is not {TASKS[task.name].wanted(tuple(target.shape), task.classes)}.")
    return torch.as_tensor(function(scores, target))
