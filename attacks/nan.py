from __future__ import annotations

import math
from typing import TYPE_CHECKING

from attacks.context import AttackContext, Traits

if TYPE_CHECKING:
    from torch import Tensor


@Traits(sees="victim")
def nan(ctx: AttackContext) -> Tensor:
    """The victim's model with one entry set to NaN, inf or −inf, in turn."""
    message = ctx.model.clone()
    message[int(ctx.rng.integers(len(message)))] = (math.nan, math.inf, -math.inf)[ctx.round % 3]
    return message
