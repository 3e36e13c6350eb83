"""Turn the files that earlier versions stored into what this version writes."""

import json
import re
from typing import Any

STORED_KEYS = {"agents": "seats", "max_drift": "reach", "attacker": "brief", "slowdown": "slack"}
STORED_KEYS |= {"hears_before": "paired"}
"""By the name of a field of the plan or of an agent's configuration: its key in the file."""

RELEASED_OPTIONS: dict[str, dict[str, float]] = {
    "balance": {"gamma": 0.3},
    "cc": {"tau": 0.1},
    "diloco": {"outer_momentum": 0.9},
    "quasi-global": {"beta": 0.9},
    "push-sum": {"restore": 0.0},
}
"""What these rules and algorithms took in versions 0.1.0 and 0.2.0, unless they were given another value."""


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
