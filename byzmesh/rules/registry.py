"""The registry of rules."""

from byzmesh.core.plugins import Contract, Registry
from byzmesh.rules.adapter import call_plugin

WITHOUT_TOLERANCE = ("mean", "none")
"""The rules that assume no attackers, whatever b is."""
STEPS = Registry("step", "byzmesh.rules.steps")
RULES = Registry("rule", "byzmesh.rules", Contract(("own", "inbox", "ctx"), call_plugin, in_rounds=True), STEPS)
