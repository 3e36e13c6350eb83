from __future__ import annotations

from typing import TYPE_CHECKING, Annotated

from annotated_types import Ge, Le

from attacks.context import AttackContext, Traits

if TYPE_CHECKING:
    from torch import Tensor


@Traits(sees="victim")
def constant(ctx: AttackContext, *, value: Annotated[float, Ge(-3e38), Le(3e38)] = 0.0) -> Tensor:
    """The same value in every entry."""
    return ctx.model.new_full(ctx.model.shape, value)
