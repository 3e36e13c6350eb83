"""Find out how a user's loss or metric wants its arguments."""

import math
import warnings
from contextlib import suppress
from dataclasses import replace
from functools import partial
from typing import Any

import torch
from torch import Tensor

from byzmesh.core import BadInput, PluginFailed
from byzmesh.core.plugins import seed_globals
from byzmesh.data.targets import Targets
from byzmesh.learning.config import Calling, TargetForm
from byzmesh.learning.criteria import Criterion, called, main_output, with_main_output


def calling_of(
    who: str, function: Criterion, output: Any, target: Tensor, given: Targets | None, whole_first: bool
) -> tuple[Calling, list[str]]:
    """With the targets as the user's data has them, unless that fails, and what the user should know of it.

    An output of the shape (N, 1) against a target of the shape (N,) gives no error, but compares every output with
    every target. So a form also fails if, unlike another, it gives the same value for targets in another order.
    """
    main, failures, working = main_output(output), [], []
    own, notes = _own_labels(who, main, given)
    for whole in [False] if main is output else [whole_first, not whole_first]:
        for form in _forms(main, target, given):
            try:
                _value(
                    partial(called, function, calling := replace(own, whole_output=whole, target=form)), output, target
                )
                working.append(calling)
            except PluginFailed as error:
                failures.append(error)
        if working:
            break
    if not working:
        shown = f"of the shape {tuple(main.shape)}" if main is not None else f"as a {type(output).__name__}"
        kind = str(target.dtype).removeprefix("torch.")
        told = f"a trial with an output {shown} and a {kind} target of the shape {tuple(target.shape)}"
        raise BadInput(failures[0].in_round(told)) from failures[0].__cause__
    values = [_on_probes(partial(called, function, each), output, target) for each in working]
    pairing = [place for place, pairs in enumerate(values) if not all(_close(*pair) for pair in pairs)] or [0]
    chosen, rights = working[pairing[0]], [[right for right, _ in values[place]] for place in pairing]
    if len(rights) > 1 and not all(_close(a, b) for other in rights[1:] for a, b in zip(rights[0], other, strict=True)):
        shape = _shape_given(chosen, output, target)
        notes.append(f"The {who} gets targets of the shape {shape}. With another it would run too, and differ.")
    return chosen, notes


def is_a_sum(function: Criterion, once: tuple[Any, Tensor], twice: tuple[Any, Tensor], tolerance: float) -> bool:
    """Whether the output and the target of the same batch twice over give twice the value."""
    single, double = _value(function, *once), _value(function, *twice)
    return single != 0 and abs(double - 2 * single) < tolerance * abs(single)


def is_least_at_the_target(function: Criterion, output: Any, target: Tensor) -> bool:
    """Whether a loss wants the output to be the target itself, and not its logit or its logarithm."""
    main = main_output(output)
    assert main is not None
    right = target.reshape(main.shape).to(main)
    spread = float(right.std()) or 1.0
    values = []
    for guess in (right, right + spread, right - spread, 2 * right - right.mean()):
        values.append(math.nan)
        with suppress(PluginFailed):
            values[-1] = _value(function, with_main_output(output, guess), target)
    return not any(other < values[0] and not _close(other, values[0]) for other in values[1:])


def _own_labels(who: str, output: Tensor | None, given: Targets | None) -> tuple[Calling, list[str]]:
    """A logit per class goes with the classes' places. Any other output goes with their own numbers, such as ±1."""
    labels = [label for label in given.classes if isinstance(label, int)] if given else []
    if labels == list(range(len(labels))):
        return Calling(unshifted=bool(given and given.shift)), []
    span = f"the classes {labels[0]} to {labels[-1]}"
    if output is not None and output.shape[1:] == (len(labels),):
        return Calling(), [f"The {who} gets {span} by their places among the model's outputs, from 0."]
    return Calling(labels=labels), [f"The {who} gets {span} as they are, and not numbered from 0."]


def _forms(output: Tensor | None, target: Tensor, given: Targets | None) -> list[TargetForm]:
    forms: dict[TargetForm, bool] = {"one-hot": bool(given and given.one_hot), "as stored": True}
    if output is not None:
        alike, real = output.numel() == target.numel(), target.is_floating_point()
        forms |= {"float": alike and not real, "like the output": alike and output.shape != target.shape}
        forms["one-hot"] &= output.shape[1:] == (given.outputs if given else 0,)
        forms |= {"column": real and not alike and target.ndim == 1}
        forms |= {"whole numbers": real and not alike and not (target % 1).any()}
    return [form for form, suits in forms.items() if suits]


def _on_probes(function: Criterion, output: Any, target: Tensor) -> list[tuple[float, float]]:
    """Its value with the right targets and with wrong ones, on other outputs too: a new model may give all zeros."""
    probes, values = [output], []
    if (main := main_output(output)) is not None and main.is_floating_point():
        others = [torch.rand(main.shape, generator=torch.Generator().manual_seed(0))]
        others += [target.reshape(main.shape) * factor for factor in (1, 9) if main.numel() == target.numel()]
        if main is output or type(output) is tuple:
            probes += [each.to(main) if main is output else (each.to(main), *output[1:]) for each in others]
    for probe in probes:
        values.append((math.nan, math.nan))
        with suppress(PluginFailed):
            values[-1] = _value(function, probe, target), _value(function, probe, target.roll(1, 0))
    return values


def _shape_given(calling: Calling, output: Any, target: Tensor) -> tuple[int, ...]:
    return tuple(called(lambda _, given: given, calling, output, target).shape)


def _close(a: float, b: float) -> bool:
    return not abs(a - b) > 1e-5 * (abs(a) + abs(b))


def _value(function: Criterion, output: Any, target: Tensor) -> float:
    seed_globals(0)
    with warnings.catch_warnings(), torch.no_grad():
        warnings.simplefilter("ignore")  # of ways that are only being tried
        return float(function(output, target).mean())
