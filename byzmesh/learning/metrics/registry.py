"""The registry of metrics, and the names of their columns."""

import re
from collections.abc import Iterable
from dataclasses import replace
from pathlib import Path
from typing import Any

from byzmesh.core import BadInput
from byzmesh.core.plugins import Choice, Registry, store
from byzmesh.learning.tasks.registry import CONTRACT, as_function


def _as_metric(thing: Any) -> Any:
    module = getattr(function := as_function(thing), "loss_module", None)
    if module is not None and any(parameter.requires_grad for parameter in module.parameters()):
        raise BadInput(f"The metric {type(module).__name__} has parameters, which nothing would train. Freeze them.")
    return function


METRICS = Registry("metric", "byzmesh.learning.metrics", replace(CONTRACT, prepared=_as_metric))


def by_name(defaults: Iterable[str], given: Iterable[Choice]) -> dict[str, Choice]:
    """A task's own metrics and then the given ones, each under the `f` of its column `test_f`."""
    named: dict[str, Choice] = {}
    for choice in given:
        if (name := name_of(choice)) == "loss" or named.setdefault(name, choice) != choice:
            raise BadInput(f"The metric {choice} would share the column test_{name}. Rename its function.")
    return {name: Choice(name) for name in defaults} | named


def name_of(metric: Choice) -> str:
    """The function's name, followed by any options."""
    file, function = store.split_name(metric.name) if store.names_code(metric.name) else ("", metric.name)
    options = (f"{key}_{value}" for key, value in metric.options.items())
    return re.sub(r"\W", "_", "_".join([function or Path(file).stem.rpartition("-")[0], *options]))
