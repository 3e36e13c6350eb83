"""Steps that come before a rule, as in `nnm+tm`. Each is one file with one function of the same name:

    def my_step(own: Tensor, inbox: Tensor, ctx: RuleContext) -> tuple[Tensor, Floats]

It overwrites `inbox`, and returns the own model that the rule is to see. It also returns the matrix that
gives each new model in terms of the old ones, with the own model first.
"""

from __future__ import annotations

import functools
from collections.abc import Callable
from typing import TYPE_CHECKING, Any

from byzmesh.rules.context import Aggregate, RuleContext, split

if TYPE_CHECKING:
    from torch import Tensor


def before(step: Callable[..., Any], rule: Callable[..., Aggregate]) -> Callable[..., Aggregate]:
    """One rule that does both. It has the options of `rule`."""

    @functools.wraps(rule)
    def both(own: Tensor, inbox: Tensor, ctx: RuleContext, **options: Any) -> Aggregate:
        own, matrix = step(own, inbox, ctx)
        model, kept = split(rule(own, inbox, ctx, **options))
        return model if kept is None else (model, ([1 - sum(kept), *kept] @ matrix)[1:].tolist())

    return both
