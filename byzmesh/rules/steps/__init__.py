"""Steps that come before a rule, as in `nnm+tm`. Each is one file with one function of the same name:

    @step
    def my_step(own: Array, inbox: Array, ctx: RuleContext) -> tuple[Array, Floats]

It overwrites `inbox`, and returns the own model that the rule is to see. It also returns the matrix that
gives each new model in terms of the old ones, with the own model first.
"""

import functools
from collections.abc import Callable
from typing import Any

from byzmesh.rules.context import Aggregate, Array, RuleContext, split

Rule = Callable[..., Aggregate]


def step(prepare: Callable[..., Any]) -> Callable[[Rule], Rule]:
    """Turn a step into a function from a rule to a rule that does both, and has the first rule's options."""

    @functools.wraps(prepare)
    def before(rule: Rule) -> Rule:
        @functools.wraps(rule)
        def both(own: Array, inbox: Array, ctx: RuleContext, **options: Any) -> Aggregate:
            own, matrix = prepare(own, inbox, ctx)
            model, kept = split(rule(own, inbox, ctx, **options))
            return model if kept is None else (model, ([1 - sum(kept), *kept] @ matrix)[1:].tolist())

        return both

    return before
