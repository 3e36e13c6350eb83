"""All that exists only so that programs, plug-ins and files from earlier releases keep working."""

import json
import re
import sys
from functools import cached_property, wraps
from importlib import import_module
from importlib.machinery import ModuleSpec
from importlib.util import find_spec
from types import ModuleType
from typing import Any, TypeVar

from byzmesh.core.arrays import as_array, as_tensor, chunks, scratch

MOVED_MODULES = {
    "agent.errors": "byzmesh.core.errors",
    "agent.learning": "byzmesh.learning",
    "agent.learning.data": "byzmesh.data.dataset",
    "agent.learning.datasets": "byzmesh.data.datasets",
    "agent.learning.dealing": "byzmesh.data.partitions.context",
    "agent.learning.layers": "byzmesh.learning.modules.layers",
    "agent.learning.linear": "byzmesh.learning.modules.linear",
    "agent.learning.partitions": "byzmesh.data.partitions",
    "agent.rules": "byzmesh.rules",
    "attacks.arrays": "byzmesh.core.arrays",
    "launcher.experiment": "launcher.config.experiment",
}
"""Plug-ins import these, and their pickles name them. A package's modules moved with it."""
RENAMED = {"PartitionContext": "Deck", "ScheduleContext": "Pace", "as_array": "lightest"}
ARGUMENT_NAMES = {"partition": {"deck": "ctx"}, "schedule": {"pace": "ctx"}}
STORED_KEYS = {"agents": "seats", "max_drift": "reach", "attacker": "brief", "slowdown": "slack"}
STORED_KEYS |= {"hears_before": "paired"}
"""By the name of a field of the plan or of an agent's configuration: its key in the file."""

ADDED_NAMES: dict[str, tuple[str, ...]]
ADDED_NAMES = {"model": ("gru", "linear", "transformer"), "dataset": ("hf",), "partition": ("site",)}
ADDED_NAMES["topology"] = ("directed-ring", "directed-er", "one-peer")
ADDED_NAMES["algorithm"] = ("dgd", "rsa", "gradient-tracking", "exact-diffusion", "quasi-global", "diloco", "push-sum")
ADDED_NAMES["rule"] = ("meamed", "bulyan", "mda", "caf", "fltrust")
ADDED_NAMES["attack"] = ("min-max", "min-sum", "fang", "mimic", "backdoor")
"""Built-in components that version 0.1.0 lacked. An installed plug-in of such a name keeps it."""
ADDED_OPTIONS = ("field", "stop", "normalize")
"""Options that all components of a kind have gained since. A plug-in with a parameter of such a name keeps it."""
RESERVED_SETTINGS = frozenset(
    """agents topology p rewire byz byz_ids placement attack knowledge rule tolerance dataset data_dir split partition
    beta samples validation holders algorithm model init l2 rounds batch_size lr schedule momentum local_steps augment
    seed eval_every eval_samples eval_device diagnostics tensorboard checkpoint_every keep_snapshots transport device
    deterministic threads link listen encrypt round_timeout start_timeout""".split()  # noqa: SIM905
)
"""A value that is logged under one of these names gets a prefix. Later settings, such as `loss`, rename no column."""

RELEASED_OPTIONS: dict[str, dict[str, float]] = {
    "balance": {"gamma": 0.3},
    "cc": {"tau": 0.1},
    "diloco": {"outer_momentum": 0.9},
    "quasi-global": {"beta": 0.9},
    "push-sum": {"restore": 0.0},
}
"""What these rules and algorithms took in versions 0.1.0 and 0.2.0, unless they were given another value."""

Class = TypeVar("Class", bound=type)


def upgraded_plan(plan: dict[str, Any]) -> dict[str, Any]:
    """Fill in what an older plan.json lacks and no default can give. A newer setting simply takes its default."""
    if not plan.get("rule"):  # from before there were plug-ins, so its options are numbers and single words
        name, *given = re.split("[:,]", plan["settings"]["rule"])
        pairs = (option.split("=") for option in given)
        options = {key: text if text.isalpha() else json.loads(text) for key, text in pairs}
        plan["rule"] = {"name": name, "options": options}
    if plan["format"] < 4:
        settings = plan["settings"]
        for key, value in _name_released_options(plan["rule"]).items():
            settings["rule"] += f"{',' if ':' in settings['rule'].rpartition('+')[2] else ':'}{key}={value}"
        if "tolerance" in plan.get("derived", ()) and settings["byz"]:
            plan["derived"].remove("tolerance")
            settings["tolerance"] = "max"
    return {"fault_tolerant": plan["settings"]["transport"] == "zmq"} | plan


def upgraded_agent_config(config: dict[str, Any]) -> dict[str, Any]:
    """Before format 5, two rules had other defaults."""
    if config["format"] < 5:
        _name_released_options(config["rule"])
    return config


def _name_released_options(rule: dict[str, Any]) -> dict[str, float]:
    """Add those that a stored rule left open, and return them."""
    released = RELEASED_OPTIONS.get(rule["name"].rpartition("+")[2], {})
    added = {key: value for key, value in released.items() if key not in rule["options"]}
    rule["options"] |= added
    return added


def upgraded_checkpoint(flat: dict[str, Any]) -> dict[str, Any]:
    """Format 1 had keys such as `rule/centre` and `victim3#7`, where `#` marks a number, and only the field `model`."""
    state: dict[str, Any] = {}
    for name, value in flat.items():
        if not (match := re.fullmatch(r"(rule|attack|heard|victim)(\d*)([/#])(.*)", name, re.DOTALL)):
            state[name] = value
            continue
        owner, victim, mark, key = match.groups()
        part = state.setdefault(owner, {})
        part = part.setdefault(int(victim), {}) if victim else part
        (part if owner == "heard" else part.setdefault("model", {}))[int(key) if mark == "#" else key] = value
    return state


class RuleContextAliases:
    """The scratch space that rules once took from their context. It starts as NaN: built-in rules no longer fill it."""

    out = cached_property(lambda self: as_tensor(self.like).new_full((self.size,), float("nan")))
    stand_in = cached_property(lambda self: as_tensor(self.like).new_full((self.size,), float("nan")))
    judged = property(lambda self: self.parameters, lambda self, size: setattr(self, "parameters", size))
    chunks = property(lambda self: chunks(self.like, self.size))
    judged_chunks = property(lambda self: chunks(self.like, self.parameters))
    arrays = property(lambda self: (as_array(self.out), scratch(as_array(self.like), len(self.weights) + 2)))

    def spare_vectors(self) -> list[Any]:
        """Those that a rule has asked for."""
        return [vars(self)[name] for name in ("out", "stand_in") if name in vars(self)]


def with_released_keywords(context: Class) -> Class:
    """Let a rule's context be made with `out=` and `judged=`."""
    make, keywords = vars(context)["__init__"], {"out": "like", "judged": "parameters"}

    @wraps(make)
    def __init__(*arguments: Any, **given: Any) -> None:
        released = {new: given.pop(old) for old, new in keywords.items() if old in given}
        make(*arguments, **given | released)

    context.__init__ = __init__  # type: ignore[misc]
    return context


def offer_moved_modules() -> None:
    """From now on, importing a module under its old name gives what it held."""
    sys.meta_path.append(_MovedModules())


class _MovedModules:
    def find_spec(self, name: str, path: object = None, target: object = None) -> ModuleSpec | None:
        for old in sorted(MOVED_MODULES, reverse=True):  # a module comes before its package
            if f"{name}.".startswith(f"{old}.") and find_spec(new := MOVED_MODULES[old] + name.removeprefix(old)):
                return ModuleSpec(name, self, loader_state=new, is_package=True)  # type: ignore[arg-type]
        return None

    def create_module(self, spec: ModuleSpec) -> ModuleType:
        held = {key: value for key, value in vars(import_module(spec.loader_state)).items() if key[0] != "_"}
        vars(module := ModuleType(spec.name)).update(held | {RENAMED[key]: held[key] for key in held.keys() & RENAMED})
        return module

    def exec_module(self, module: ModuleType) -> None:
        """It is complete already."""
