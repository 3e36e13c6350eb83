"""Components by name. A package's file `sign_flip.py` with a function `sign_flip` is one component."""

from __future__ import annotations

import importlib
import pkgutil
from collections.abc import Callable
from dataclasses import dataclass, field
from functools import cached_property, partial
from typing import Any

from agent.errors import unknown


def canonical(name: str) -> str:
    """Names ignore case, and `_` equals `-`."""
    return name.strip().lower().replace("_", "-")


@dataclass(frozen=True)
class Choice:
    """A component and its checked options."""

    name: str
    options: dict[str, Any] = field(default_factory=dict)

    def __str__(self) -> str:
        given = [f"{key}={value}" for key, value in self.options.items() if value is not None]
        return f"{self.name}:{','.join(given)}" if given else self.name


@dataclass(frozen=True)
class Catalogue:
    kind: str
    package: str

    @cached_property
    def functions(self) -> dict[str, Callable[..., Any]]:
        found = {}
        for module in pkgutil.iter_modules(importlib.import_module(self.package).__path__):
            loaded = importlib.import_module(f"{self.package}.{module.name}")
            if function := getattr(loaded, module.name, None):
                found[canonical(module.name)] = function
        return found

    def function(self, name: str) -> Callable[..., Any]:
        if name not in self.functions:
            raise unknown(self.kind, name, self.functions)
        return self.functions[name]

    def bind(self, choice: Choice) -> Callable[..., Any]:
        return partial(self.function(choice.name), **choice.options)


TOPOLOGIES = Catalogue("topology", "topologies.families")
RULES = Catalogue("rule", "agent.rules")
ATTACKS = Catalogue("attack", "attacks")
DATASETS = Catalogue("dataset", "agent.learning.datasets")
PARTITIONS = Catalogue("partition", "agent.learning.partitions")
MODELS = Catalogue("model", "agent.learning.models")
SCHEDULES = Catalogue("schedule", "agent.learning.schedules")
CATALOGUES = (TOPOLOGIES, RULES, ATTACKS, DATASETS, PARTITIONS, MODELS, SCHEDULES)
