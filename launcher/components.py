"""`name:key=value,key=value`, checked against the component's own signature."""

from __future__ import annotations

import inspect
import re
import typing
from collections.abc import Callable, Mapping
from functools import cache
from pathlib import Path
from types import SimpleNamespace
from typing import Any

from pydantic import ConfigDict, TypeAdapter, ValidationError

from agent.catalogue import DATASETS, TOPOLOGIES, Catalogue, Choice, canonical
from agent.errors import BadInput, unknown
from agent.learning.datasets import standardization

TAKE_FILES = (TOPOLOGIES, DATASETS)


def choose(catalogue: Catalogue, text: str) -> Choice:
    """The component that `text` names. For a file, the choice's name is its path."""
    name, given = split_spec(text) if not _is_file(catalogue, text) else (text, {})
    if not is_path(catalogue, name):
        name = canonical(name)
        catalogue.function(name)
    declared = options(catalogue, name)
    checked = {}
    for key, value in given.items():
        if key not in declared:
            raise unknown("option", key, declared, f" of the {catalogue.kind} {name}")
        try:
            adapter = TypeAdapter(declared[key].annotation, config=ConfigDict(allow_inf_nan=False))
            checked[key] = adapter.validate_python(number(value))
        except ValidationError as error:
            raise BadInput(f"In {text!r}, {key} cannot be {value!r}: {expectation(error.errors())}") from None
    return Choice(name, checked)


def split_spec(text: str) -> tuple[str, dict[str, str]]:
    name, _, rest = text.partition(":")
    return name.strip(), split_options(rest, text)


def split_options(text: str, whole: str) -> dict[str, str]:
    given: dict[str, str] = {}
    for part in filter(str.strip, text.split(",")):
        key, equals, value = part.partition("=")
        key = canonical(key).replace("-", "_")
        if not equals or key in given:
            problem = "is given twice" if equals else "is not of the form key=value"
            raise BadInput(f"In {whole!r}, {part.strip()!r} {problem}. Write options as key=value,key=value.")
        given[key] = value.strip()
    return given


def as_text(spec: object) -> object:
    """YAML may spell a component as a mapping: `{name: scc, tau: 0.3}`."""
    if isinstance(spec, Mapping) and "name" in spec:
        return str(Choice(str(spec["name"]), {key: value for key, value in spec.items() if key != "name"}))
    return str(spec) if isinstance(spec, Path) else spec


def is_path(catalogue: Catalogue, name: str) -> bool:
    if catalogue not in TAKE_FILES or canonical(name) in catalogue.functions:
        return False
    return "/" in name or "." in name or _is_file(catalogue, name)


def options(catalogue: Catalogue, name: str) -> dict[str, inspect.Parameter]:
    """A component's keyword-only parameters, with their annotations evaluated."""
    own = _keywords(catalogue.functions[name]) if name in catalogue.functions else {}
    return own | (_keywords(standardization) if catalogue is DATASETS else {})


def number(value: Any) -> Any:
    """Let `5e4` pass for a whole number."""
    if isinstance(value, str) and re.fullmatch(r"[0-9.]{1,15}[eE]\+?[0-9]{1,2}", value.strip()):
        try:
            return float(value)
        except ValueError:
            return value
    return value


def expectation(errors: typing.Iterable[Mapping[str, Any]]) -> str:
    """pydantic's complaints about one value, as the end of a sentence."""
    wanted = [re.sub(r"^Input should be |, (unable to|got a).*", "", error["msg"]) for error in errors]
    return f"make it {' or '.join(dict.fromkeys(wanted))}."


def _is_file(catalogue: Catalogue, text: str) -> bool:
    try:
        return catalogue in TAKE_FILES and Path(text).is_file()
    except (OSError, ValueError):
        return False


@cache
def _keywords(function: Callable[..., Any]) -> dict[str, inspect.Parameter]:
    found = {n: p for n, p in inspect.signature(function).parameters.items() if p.kind is p.KEYWORD_ONLY}
    # Only these are evaluated: the other annotations name torch, which is not imported here.
    wanted = SimpleNamespace(__annotations__={name: p.annotation for name, p in found.items()})
    hints = typing.get_type_hints(wanted, function.__globals__, include_extras=True)
    return {name: parameter.replace(annotation=hints[name]) for name, parameter in found.items()}
