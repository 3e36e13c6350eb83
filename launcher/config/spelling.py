"""From what people type to what `Experiment` checks, and from its complaints to a sentence."""

import os
import re
import shlex
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any, get_args

from pydantic import ValidationError

from attacks.registry import ATTACKS
from byzmesh.algorithms.registry import ALGORITHMS
from byzmesh.compressors.registry import COMPRESSORS
from byzmesh.core import BadInput, unknown, user_path
from byzmesh.core.packages import is_ours
from byzmesh.core.plugins import Choice, as_text, canonical, choose, expectation, number, store
from byzmesh.core.script import Script
from byzmesh.core.settings import Scheme
from byzmesh.data.datasets.registry import DATASETS
from byzmesh.data.partitions.registry import PARTITIONS
from byzmesh.learning.metrics.registry import METRICS
from byzmesh.learning.models.registry import MODELS
from byzmesh.learning.optimizers.registry import OPTIMIZERS
from byzmesh.learning.schedules.registry import SCHEDULES
from byzmesh.learning.tasks.registry import LOSSES
from byzmesh.rules.registry import RULES
from launcher.config.linkspec import parse_link
from launcher.config.privacyspec import AMOUNTS, parse_privacy
from launcher.config.timespec import SPAN, parse_churn, parse_compute, parse_sync
from launcher.config.units import placed_text
from topologies.registry import TOPOLOGIES

COMPONENTS = {
    "topology": TOPOLOGIES,
    "attack": ATTACKS,
    "rule": RULES,
    "dataset": DATASETS,
    "partition": PARTITIONS,
    "model": MODELS,
    "loss": LOSSES,
    "metric": METRICS,
    "optimizer": OPTIMIZERS,
    "schedule": SCHEDULES,
    "algorithm": ALGORITHMS,
    "compress": COMPRESSORS,
}
SHORTHANDS = {"topology": "p", "partition": "beta"}
"""Options of built-in components that are settings in their own right."""
PLACED = {"link": ("edge", parse_link), "compute": ("agent", parse_compute), "churn": ("agent", parse_churn)}
"""Settings that may name one edge or agent: its key in a mapping, and what checks the text."""
REPEATED = ("attack", "metric", "local", *PLACED)
TIMES = ("duration", "eval_interval")
PATHS = ("out", "data_dir")
FILES = ("init", "weights")
"""Settings that may name a file."""
_SCHEMES = get_args(Scheme)
Given = dict[str, Any]


class BadSetting(BadInput):
    """Bad input that knows its setting, so that a file's line can be named."""

    def __init__(self, message: str, key: str = "") -> None:
        super().__init__(message)
        self.key = key


def key_of(name: str) -> str:
    """A setting's name as `Experiment` spells it: `--batch-size` gives `batch_size`."""
    return canonical(name).lstrip("-").replace("-", "_")


def tidy(given: Mapping[str, Any], keys: Sequence[str], keep_auto: bool = False) -> Given:
    """One spelling for every key and value. None and `auto` ask for the default."""
    tidied: Given = {}
    for name, value in given.items():
        key = key_of(name)
        try:
            if key not in keys and key in AMOUNTS:
                raise BadInput(f"{key} is an option of privacy. Write privacy: {key}=3, or in a grid privacy.{key}.")
            if key not in keys:
                raise unknown("setting", name, keys)
            automatic = value is None or (isinstance(value, str) and canonical(value) == "auto")
            tidied[key] = None if automatic else _value(key, value)
        except BadInput as error:
            raise BadSetting(str(error), key) from None
    for component, option in SHORTHANDS.items():
        if isinstance(tidied.get(component), str):
            _lift(tidied, component, option)
    return tidied if keep_auto else {key: value for key, value in tidied.items() if value is not None}


def overlay(base: Mapping[str, Any], top: Mapping[str, Any], keys: Sequence[str]) -> Given:
    """`top` wins, and also drops what in `base` would contradict it."""
    upper = tidy(top, keys, keep_auto=True)
    overridden = {*upper, *(("byz", "byz_ids") if upper.keys() & {"byz", "byz_ids"} else ())}
    if "byz_ids" not in upper and str(upper.get("byz")) == str(len(_ids(base.get("byz_ids") or ()))) != "0":
        overridden.remove("byz_ids")
    return tidy({key: value for key, value in base.items() if key_of(key) not in overridden}, keys) | upper


def stored(key: str, value: Any) -> Any:
    """A setting's value, with the name of a stored plug-in in place of each object from a script."""
    if key in REPEATED and isinstance(value, list | tuple):
        return [stored(key, each) for each in value]
    if key not in COMPONENTS or value is None:
        return value
    return _named(key, as_text(_with_named_data(key, value)) if _is_data_with_options(key, value) else value)


def flags_of(settings: Given) -> list[str]:
    """The other way: settings as the flags of a command."""
    flags = []
    for key, value in settings.items():
        if isinstance(value, bool):
            flags.append(f"--{'' if value else 'no-'}{canonical(key)}")
        else:
            values = value if key in REPEATED else [",".join(map(str, value)) if isinstance(value, list) else value]
            flags += [f"--{canonical(key)}={each}" for each in values]
    return flags


def explain(error: ValidationError) -> BadInput:
    """Pydantic's first complaint, as a sentence that names the flag."""
    first = error.errors()[0]
    cause = first.get("ctx", {}).get("error")
    if isinstance(cause, BadInput):
        return cause
    key = str(first["loc"][0])
    complaints = [each for each in error.errors() if each["loc"][0] == key]
    message = f"--{canonical(key)} cannot be {str(first['input'])[:60]!r}: {expectation(complaints)}"
    if choices := re.findall(r"'([a-z]+)'", first.get("ctx", {}).get("expected", "")):
        message = str(unknown(f"--{canonical(key)}", str(first["input"]), choices))
    return BadSetting(message, key)


def _value(key: str, value: Any) -> Any:
    if key in REPEATED:
        values = value if isinstance(value, list | tuple) else [value]
        if key == "local":
            return _patterns(values)
        return tuple(_single(key, each) for each in values)
    if key == "script":
        return command_of(value)
    return _ids(value) if key == "byz_ids" else _single(key, value)


def _single(key: str, value: Any) -> Any:
    if key in PLACED:
        value = placed_text(value, PLACED[key][0])
    elif key == "sync":
        value = as_text(value)
    elif key == "privacy":
        return parse_privacy(str(placed_text(value, "")))[0]
    elif key == "attack" and isinstance(value, str) and canonical(value) == "none":
        raise BadInput("There is no attack none. Use absent, which leaves the attackers out, or --byz 0.")
    elif key in COMPONENTS:
        value = _named(key, as_text(_with_named_data(key, value)))

    if key in PLACED and isinstance(value, str):
        PLACED[key][1](value)
    elif key == "sync" and isinstance(value, str):
        return parse_sync(value)[0]
    elif key in TIMES and isinstance(value, str | bool):
        return SPAN.read(str(value), f"--{canonical(key)}")
    elif key in COMPONENTS and isinstance(value, str):
        return str(choose(COMPONENTS[key], value))
    elif key == "weights" and not (isinstance(value, str) and canonical(value) in _SCHEMES):
        return _weights_file(value)
    elif (key in PATHS or (key == "init" and not _is_number(value))) and isinstance(value, str | Path):
        return user_path(value)
    elif isinstance(value, str):
        return float(value) if key == "init" else number(value.strip().lower())
    return value


def _patterns(values: Sequence[Any]) -> tuple[str, ...]:
    """They stay as they were typed, since the keys of tensors have capitals and may look like numbers."""
    if not all(isinstance(each, str) and each.strip() for each in values):
        raise BadInput("--local takes patterns as text, as in --local 'head.*'. Use none to keep nothing at home.")
    patterns = tuple(dict.fromkeys(each.strip() for each in values))
    return () if patterns == ("none",) else patterns


def command_of(value: Any) -> str:
    """A script's command in one spelling, from text, a path, or a list of words."""
    if isinstance(value, Path) or (isinstance(value, list | tuple) and value):
        value = shlex.join(map(str, [value] if isinstance(value, Path) else value))
    if not isinstance(value, str):
        raise BadInput('--script takes a file and its arguments as text, as in --script "train.py --epochs 3".')
    return str(Script.parse(value))


def _weights_file(value: Any) -> Path:
    if not isinstance(value, str | Path):
        raise BadInput(
            f"--weights is {', '.join(_SCHEMES)} or a file. Save a matrix with numpy.save, and give its path."
        )
    path = user_path(value)
    if not path.suffix and len(path.parts) < 2 and not os.path.lexists(path):
        raise unknown("kind of weights", str(value), _SCHEMES, ", and no such file")
    return path


def _is_data_with_options(key: str, value: Any) -> bool:
    return key == "dataset" and isinstance(value, Mapping) and not isinstance(value.get("name", ""), str | Path)


def _with_named_data(key: str, value: Any) -> Any:
    """Data from a script takes options as a name does: `{"name": (x, y), "normalize": True}`."""
    return {**value, "name": _named(key, value["name"])} if _is_data_with_options(key, value) else value


def _named(key: str, value: Any) -> Any:
    """An object from a script becomes a plug-in, so that other processes can have it too."""
    is_data = key == "dataset" and not _is_plain(value)
    module = type(value).__module__
    if is_data or callable(value) or module.startswith("networkx") or is_ours(module):
        built_in = [name for name, function in COMPONENTS[key].functions.items() if function is value]
        return built_in[0] if built_in else store.keep(value, getattr(value, "func", None) if key == "metric" else None)
    return value


def _is_plain(values: Any) -> bool:
    """A name, or what a mistake in a YAML file would be."""
    if not isinstance(values, tuple | list | Mapping):
        return isinstance(values, str) or not (hasattr(values, "__len__") or hasattr(values, "__iter__"))
    entries = values.values() if isinstance(values, Mapping) else values
    return all(isinstance(each, str | None) for each in entries)


def _is_number(value: Any) -> bool:
    try:
        float(value)
    except (TypeError, ValueError):
        return False
    return True


def _ids(value: Any) -> Any:
    if isinstance(value, str):
        return value.replace(",", " ").split()
    return list(value) if hasattr(value, "__iter__") and not isinstance(value, Mapping) else [value]


def _lift(tidied: Given, component: str, option: str) -> None:
    choice = choose(COMPONENTS[component], tidied[component])
    if option in choice.options and choice.name in COMPONENTS[component].functions:
        if tidied.get(option) is not None and str(tidied[option]) != str(choice.options[option]):
            raise BadSetting(f"{option} is given both in {str(choice)!r} and by itself. Keep one.", component)
        tidied[option] = choice.options[option]
        tidied[component] = str(Choice(choice.name, {k: v for k, v in choice.options.items() if k != option}))
