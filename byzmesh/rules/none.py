from __future__ import annotations

from typing import TYPE_CHECKING

from byzmesh.rules.context import Aggregate, RuleContext, virtual_weights

if TYPE_CHECKING:
    from torch import Tensor


@virtual_weights("identity")
def none(own: Tensor, inbox: Tensor, ctx: RuleContext) -> Aggregate:
    """No cooperation: every agent keeps its own model."""
    return own
