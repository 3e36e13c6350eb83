"""`name:key=value,key=value`, checked against the component's own signature."""

import inspect
import os
import re
import typing
from collections.abc import Callable, Mapping
from contextlib import suppress
from dataclasses import replace
from functools import lru_cache
from pathlib import Path
from typing import Any

from pydantic import ConfigDict, PydanticUserError, TypeAdapter, ValidationError

from byzmesh.core import BadInput, unknown
from byzmesh.core.plugins import store
from byzmesh.core.plugins.registry import Choice, Registry, canonical
from byzmesh.core.plugins.signatures import keywords

_PLUGIN = re.compile(r"(.+?\.py(?::[^\W\d]\w*)?)(?:[:,](.*=.*))?")
_SUFFIX = re.compile(r"\.[A-Za-z]\w*\s*$")


def choose(registry: Registry, text: str) -> Choice:
    """The component that `text` names. For a file, the choice's name is its path."""
    steps, rest = registry.parts(text)
    steps = [str(choose(registry.steps, step)) for step in steps if registry.steps]
    name, given = split_spec(rest) if not _is_file(registry, text) else (text.strip(), {})
    if code := store.pin(name) if store.names_code(name) else "":
        file, attribute = store.split_name(name)
        name = f"{file}:{attribute}" if attribute else name
    elif not is_path(registry, name):
        name = canonical(name)
        registry.refuse_ambiguous(name)
    choice = Choice("+".join([*steps, name]), {}, code)
    declared = options(registry, choice)
    spellings = {key.lower(): key for key in declared}
    for key, value in given.items():
        if key not in spellings:
            raise unknown("option", key, declared, f" of the {registry.kind} {name}")
        try:
            choice.options[spellings[key]] = _typed(declared[spellings[key]], value)
        except ValidationError as error:
            raise BadInput(f"In {text!r}, {key} cannot be {value!r}: {expectation(error.errors())}") from None
    for key, parameter in declared.items():
        if parameter.default is parameter.empty and key not in choice.options:
            raise BadInput(f"The {registry.kind} {name} needs its option {key}. Add it, as in {name}:{key}=1.")
    return choice


def split_spec(text: str) -> tuple[str, dict[str, str]]:
    """The name, and the options as text."""
    name = _name_in(text)
    rest = text[len(name) + 1 :]
    if match := _PLUGIN.fullmatch(text.strip()):
        name = match[1]
        rest = match[2] or ""
    return name.strip(), split_options(rest, text)


def split_options(text: str, whole: str) -> dict[str, str]:
    """The options in `text`. An error quotes the `whole` that it came from."""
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


def is_path(registry: Registry, name: str) -> bool:
    """Whether it names a file of edges or of data."""
    if not registry.parser_of or canonical(name) in registry.functions or registry.is_plugin(name):
        return False
    return "/" in name or "." in name or os.path.exists(name)  # noqa: PTH110 (Path.exists raises for a long name)


def file_of(registry: Registry, name: str) -> str | None:
    """The file in a name, be it of edges, of data or of code."""
    base = registry.parts(name)[1]
    if store.names_code(base):
        return store.split_name(base)[0]
    return name if is_path(registry, name) else None


def moved(registry: Registry, text: str, move: Callable[[str], object]) -> str:
    """The same component, with its file at another path. Nothing is read."""
    name = text if _is_file(registry, text) else split_spec(text)[0]
    if (file := file_of(registry, name)) is None:
        return text
    start = text.index(file, len(name) - len(registry.parts(name)[1]))
    return f"{text[:start]}{move(file)}{text[start + len(file) :]}"


def with_options(choice: Choice, /, **changes: Any) -> Choice:
    """The same component, with these options changed."""
    return replace(choice, options=choice.options | changes)


def options(registry: Registry, choice: Choice) -> dict[str, inspect.Parameter]:
    """Every option that a component takes."""
    if registry.parser_of and is_path(registry, choice.name):
        own = keywords(registry.parser_of(Path(choice.name)))
    else:
        function = registry.function(registry.parts(choice.name)[1], choice.code)
        own = keywords(function)
        if hasattr(function, "bare"):
            return own
    return own | keywords(registry.common)


def settled_options(registry: Registry, choice: Choice) -> dict[str, Any]:
    """A choice's options, with the defaults of those that were not given."""
    return {name: each.default for name, each in options(registry, choice).items()} | choice.options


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


def _name_in(text: str) -> str:
    """Up to the first colon, unless that belongs to a path, as in `run 12:30.csv`."""
    first, *others = text.split(":")
    for count in range(len(others), 0, -1):
        name = ":".join([first, *others[:count]])
        if os.path.exists(os.path.expanduser(name.strip())):  # noqa: PTH110, PTH111 (Path raises for odd names)
            return name
    # A file that is not here, such as one that a plan or an experiment file names, is known by its look.
    name = re.split(r":(?=\s*[\w-]+\s*=)", text)[0]
    is_like_path = _SUFFIX.search(name) or re.search(r"/|\S \S", first)
    return name if is_like_path and "=" not in name[len(first) :] and not _SUFFIX.search(first) else first


def _typed(parameter: inspect.Parameter, text: str) -> Any:
    """Without a declared type, the default's tells; and `scale=1` is no reason to refuse 0.5."""
    kind = parameter.annotation
    if kind is Any and type(parameter.default) in (bool, float, str):
        kind = type(parameter.default)
    if kind is Any:
        for convert in (int, float):
            with suppress(ValueError):
                return _adapter(convert).validate_python(convert(text))
        return text
    if "Literal" in str(kind) and f"'{text.lower()}'" in str(kind):
        given = text.lower()
    elif "str" in str(kind):
        given = text
    else:
        given = number(text)
    value = _adapter(kind).validate_python(given)
    return _adapter(kind).dump_python(value, mode="json")


@lru_cache(maxsize=256)
def _adapter(kind: Any) -> TypeAdapter[Any]:
    try:
        return TypeAdapter(kind, config=ConfigDict(allow_inf_nan=False))
    except PydanticUserError:
        advice = "Use a number, a word or a bool."
        raise BadInput(f"An option of the type {kind} cannot be given as text. {advice}") from None


def _is_file(registry: Registry, text: str) -> bool:
    try:
        return registry.parser_of is not None and Path(text).is_file()
    except (OSError, ValueError):
        return False
