"""Components by name. A package's file `sign_flip.py` with a function `sign_flip` is one component."""

from __future__ import annotations

import importlib
import json
import pkgutil
import re
from collections.abc import Callable
from dataclasses import dataclass, field
from functools import cache, cached_property, lru_cache, partial
from pathlib import Path
from typing import TYPE_CHECKING, Any

from byzmesh.core import BadInput, unknown
from byzmesh.core.plugins import store
from byzmesh.core.plugins.calling import Contract, Function, adapted
from byzmesh.core.plugins.guards import blamed
from byzmesh.core.plugins.loading import load
from byzmesh.core.plugins.signatures import keywords

if TYPE_CHECKING:
    from importlib.metadata import EntryPoint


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


@dataclass(frozen=True, eq=False)
class Registry:
    """The components of one kind: the built-in ones in `package`, installed ones, and the user's own."""

    kind: str
    package: str
    contract: Contract | None = None
    """None if there are no plug-ins of this kind."""
    steps: Registry | None = None
    """What may come before a component, as in `nnm+tm`. Its package's `before` joins the two."""
    common: Function = lambda: None
    """Its keywords are options that every component of this kind takes, and that the component never sees."""
    parser_of: Callable[[Path], Function] | None = None
    """For kinds that may come from a file: the function that reads it, whose keywords are that file's options."""

    @property
    def plural(self) -> str:
        """As in `launch list` and in the entry-point group."""
        return self.kind.replace("topology", "topologie").replace("loss", "losse") + "s"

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
        return {name: point for name, point in self._offered.items() if name not in self.functions}

    @cached_property
    def _offered(self) -> dict[str, EntryPoint]:
        return {canonical(point.name): point for point in _entry_points() if point.group == f"byzmesh.{self.plural}"}

    def refuse_ambiguous(self, name: str) -> None:
        """Refuse the name of a built-in component if an installed package offers one under it too."""
        name = self.parts(name)[1]
        if name in self.functions and name in self._offered:
            raise BadInput(
                f"{name} is a built-in {self.kind}, and also the entry point {self._offered[name].value}. "
                "Rename that entry point, or uninstall its package."
            )

    def parts(self, name: str) -> tuple[list[str], str]:
        """The steps in a name, each with its options, and the rest."""
        steps = []
        while self.steps and "+" in name and canonical(re.split("[+:]", name)[0]) in self.steps.functions:
            step, _, name = name.partition("+")
            steps.append(canonical(step))
        return steps, name.strip()

    def steps_in(self, name: str) -> list[Choice]:
        """Those of a name that was chosen. Their options are numbers."""
        steps = (re.split("[:,=]", step) for step in self.parts(name)[0])
        return [Choice(step, dict(zip(rest[::2], map(json.loads, rest[1::2]), strict=True))) for step, *rest in steps]

    def is_plugin(self, name: str) -> bool:
        """Whether the name means code of the user's or of another package."""
        name = self.parts(name)[1]
        return name not in self.functions and (store.names_code(name) or canonical(name) in self.installed)

    def function(self, name: str, code: str = "", fresh: bool = False) -> Function:
        """The component of that name, with its steps. A plug-in's file is run anew only if `fresh`."""
        base = self.parts(name)[1]
        if base in self.functions:
            function = self.functions[base]
        elif self.is_plugin(base):
            code = "" if base in self.installed else code  # never the file itself, which a shared plan could name
            function = (_plugin.__wrapped__ if fresh else _plugin)(self, base, code)
        elif self.steps and "+" in base:
            raise unknown("step", base.partition("+")[0], self.steps.functions, f" before the {self.kind}")
        elif self.steps and base in self.steps.functions:
            raise BadInput(f"{base} comes before a {self.kind}. Name one after it, as in {base}+tm.")
        else:
            raise unknown(self.kind, base, [*self.functions, *self.installed])
        return self.with_steps(name, function)

    def with_steps(self, name: str, function: Function) -> Function:
        """The function, after the steps that the name has."""
        for step in reversed(self.steps_in(name)):
            assert self.steps
            function = importlib.import_module(self.steps.package).before(self.steps.bind(step), function)
        return function

    def of(self, choice: Choice) -> Function:
        """The function that was chosen, for reading what it declares."""
        return self.function(choice.name, choice.code)

    def bind(self, choice: Choice) -> Function:
        """The function that was chosen, with its options."""
        function = self.function(choice.name, choice.code, fresh=bool(self.contract and self.contract.in_rounds))
        return partial(function, **self.own_options(choice))

    def own_options(self, choice: Choice) -> dict[str, Any]:
        """Those of a choice's options that are not common to all components of the kind."""
        common = self.common_options(choice)
        return {key: value for key, value in choice.options.items() if key not in common}

    def common_options(self, choice: Choice) -> dict[str, Any]:
        """The values that a choice gives to the options that all components of the kind take."""
        return {key: value for key, value in choice.options.items() if key in keywords(self.common)}


@cache
def _entry_points() -> list[EntryPoint]:
    """Those that installed packages offer. Finding them takes as long as a short run, so that is done once."""
    from importlib.metadata import entry_points

    found = entry_points()
    return [point for group in found.groups if group.startswith("byzmesh.") for point in found.select(group=group)]


def forget_plugins() -> None:
    """Have each plug-in's file run anew when it is next needed, and so read its own files again."""
    _plugin.cache_clear()


@lru_cache(maxsize=32)
def _plugin(registry: Registry, name: str, code: str) -> Function:
    assert registry.contract
    with blamed(registry.kind, name, refusing=True):
        thing = registry.installed[name].load() if name in registry.installed else load(registry.kind, name, code)
    function = adapted(registry.kind, name, thing, registry.contract)
    if clash := keywords(function).keys() & keywords(registry.common):
        raise BadInput(f"Every {registry.kind} has the option {min(clash)}. Rename that parameter of {name}.")
    return function
