from __future__ import annotations

from typing import TYPE_CHECKING, Annotated

from annotated_types import Ge, Le

from attacks.context import AttackContext, Traits

if TYPE_CHECKING:
    from torch import Tensor


@Traits(sees="victim")
def huge(ctx: AttackContext, *, value: Annotated[float, Ge(-3e38), Le(3e38)] = 1e30) -> Tensor:
    """Finite entries of ±value, large enough to overflow a float32 distance."""
    # Equal entries would shift every class's logit alike, which softmax does not notice.
    signs = ctx.rng.integers(2, size=len(ctx.model)) * 2 - 1
    return ctx.model.new_tensor(signs).mul_(value)
