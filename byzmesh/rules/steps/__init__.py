"""Steps that come before a rule, as in `nnm+tm`. Each is one file with one function of the same name:

    def my_step(own: Array, inbox: Array, ctx: RuleContext) -> tuple[Array, Floats]

It overwrites `inbox`, and returns the own model that the rule is to see. It also returns the matrix that
gives each new model in terms of the old ones, with the own model first.
"""

import functools
from collections.abc import Callable
from typing import Any

from byzmesh.rules.context import Aggregate, Array, RuleContext, split


def before(step: Callable[..., Any], rule: Callable[..., Aggregate]) -> Callable[..., Aggregate]:
    """One rule that does both. It has the options of `rule`."""

    @functools.wraps(rule)
    def both(own: Array, inbox: Array, ctx: RuleContext, **options: Any) -> Aggregate:
        own, matrix = step(own, inbox, ctx)
        model, kept = split(rule(own, inbox, ctx, **options))
        return model if kept is None else (model, ([1 - sum(kept), *kept] @ matrix)[1:].tolist())

    return both
