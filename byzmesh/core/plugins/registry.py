"""Components by name. A package's file `sign_flip.py` with a function `sign_flip` is one component."""

from __future__ import annotations

import importlib
import pkgutil
from collections.abc import Callable
from dataclasses import dataclass, field
from functools import cached_property, partial, reduce
from typing import TYPE_CHECKING, Any

from byzmesh.core.errors import unknown
from byzmesh.core.plugins import store

if TYPE_CHECKING:
    from importlib.metadata import EntryPoint

Function = Callable[..., Any]


def canonical(name: str) -> str:
    """Names ignore case, and `_` equals `-`."""
    return name.strip().lower().replace("_", "-")


@dataclass(frozen=True)
class Choice:
    """A component and its checked options."""

    name: str
    options: dict[str, Any] = field(default_factory=dict)
    code: str = ""
    """For a plug-in: its code in the store, as it was when it was chosen."""

    def __str__(self) -> str:
        given = [f"{key}={value}" for key, value in self.options.items() if value is not None]
        return f"{self.name}:{','.join(given)}" if given else self.name


@dataclass(frozen=True)
class Registry:
    kind: str
    package: str
    steps: Registry | None = None
    """What may come before a component, as in `nnm+tm`."""
    common: tuple[str, ...] = ()
    """Options that every component of this kind takes, and that its function never sees."""

    @property
    def plural(self) -> str:
        return self.kind.replace("topology", "topologie") + "s"

    @cached_property
    def functions(self) -> dict[str, Function]:
        """The built-in ones."""
        found = {}
        for module in pkgutil.iter_modules(importlib.import_module(self.package).__path__):
            loaded = importlib.import_module(f"{self.package}.{module.name}")
            if function := getattr(loaded, module.name, None):
                found[canonical(module.name)] = function
        return found

    @cached_property
    def installed(self) -> dict[str, EntryPoint]:
        """Those that other packages offer. They cannot replace a built-in one."""
        from importlib.metadata import entry_points

        offered = {canonical(point.name): point for point in entry_points(group=f"byzmesh.{self.plural}")}
        return {name: point for name, point in offered.items() if name not in self.functions}

    def parts(self, name: str) -> tuple[list[str], str]:
        """The steps in a name, and the rest."""
        steps = []
        while self.steps and "+" in name and canonical(name.partition("+")[0]) in self.steps.functions:
            step, _, name = name.partition("+")
            steps.append(canonical(step))
        return steps, name.strip()

    def is_plugin(self, name: str) -> bool:
        name = self.parts(name)[1]
        return name not in self.functions and (store.names_code(name) or canonical(name) in self.installed)

    def function(self, name: str, code: str = "", fresh: bool = False) -> Function:
        steps, base = self.parts(name)
        if base in self.functions:
            function = self.functions[base]
        elif self.is_plugin(base):
            from byzmesh.core.plugins.adapters import plugin

            function = plugin(self.kind, base, code, self.installed.get(base), fresh)
        elif self.steps and "+" in base:
            raise unknown("step", base.partition("+")[0], self.steps.functions, f" before the {self.kind}")
        else:
            raise unknown(self.kind, base, [*self.functions, *self.installed])
        if not (self.steps and steps):
            return function
        from byzmesh.rules.steps import before

        return reduce(lambda rule, step: before(step, rule), map(self.steps.function, reversed(steps)), function)

    def of(self, choice: Choice) -> Function:
        return self.function(choice.name, choice.code)

    def bind(self, choice: Choice) -> Function:
        """Each agent gets its own copy of a plug-in's globals, as it would in its own process."""
        function = self.function(choice.name, choice.code, fresh=self.kind in ("rule", "attack"))
        return partial(function, **{key: value for key, value in choice.options.items() if key not in self.common})


TOPOLOGIES = Registry("topology", "topologies.families")
STEPS = Registry("step", "byzmesh.rules.steps")
RULES = Registry("rule", "byzmesh.rules", steps=STEPS)
ATTACKS = Registry("attack", "attacks", common=("start",))
DATASETS = Registry("dataset", "byzmesh.data.datasets", common=("mean", "std"))
PARTITIONS = Registry("partition", "byzmesh.data.partitions")
MODELS = Registry("model", "byzmesh.learning.models")
SCHEDULES = Registry("schedule", "byzmesh.learning.schedules")
REGISTRIES = (TOPOLOGIES, RULES, ATTACKS, DATASETS, PARTITIONS, MODELS, SCHEDULES)
