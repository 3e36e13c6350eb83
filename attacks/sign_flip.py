from __future__ import annotations

from typing import TYPE_CHECKING

from attacks.context import AttackContext

if TYPE_CHECKING:
    from torch import Tensor


def sign_flip(ctx: AttackContext, *, scale: float = 1.0) -> Tensor:
    """−scale times the mean of the victim's honest neighbours."""
    return ctx.honest.mean(dim=0).mul_(-scale)
