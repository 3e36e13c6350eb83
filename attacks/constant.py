from typing import Annotated

from annotated_types import Ge, Le

from attacks.context import AttackContext, Traits
from byzmesh.core.arrays import Tensor


@Traits(sees="victim")
def constant(ctx: AttackContext, *, value: Annotated[float, Ge(-3e38), Le(3e38)] = 0.0) -> Tensor:
    """The same value in every entry."""
    return ctx.model.new_full(ctx.model.shape, value)
