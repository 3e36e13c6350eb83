"""The registry of rules.

A built-in one takes a block of agents, and a user's takes one: `block_rule` evens that out.
"""

from dataclasses import replace
from functools import partial

from byzmesh.core.plugins import Choice, Contract, Function, Registry
from byzmesh.rules.adapter import Adapter, checked

WITHOUT_TOLERANCE = ("mean", "none")
"""The rules that assume no attackers, whatever b is."""
STEPS = Registry("step", "byzmesh.rules.steps")
RULES = Registry("rule", "byzmesh.rules", Contract(("own", "inbox", "ctx"), checked, in_rounds=True), STEPS)


def block_rule(choice: Choice) -> Function:
    """The chosen rule with its steps and options, as a function of (own, inbox, ctx) for a block of agents."""
    if not RULES.is_plugin(choice.name):
        return RULES.bind(choice)
    bare = replace(choice, name=RULES.parts(choice.name)[1])
    return RULES.with_steps(choice.name, Adapter(bare.name, partial(RULES.bind, bare)))
