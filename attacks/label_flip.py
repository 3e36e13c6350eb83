from __future__ import annotations

from typing import TYPE_CHECKING

from attacks.context import AttackContext, Traits

if TYPE_CHECKING:
    from torch import Tensor


@Traits(sees="victim", trains=True)
def label_flip(ctx: AttackContext) -> Tensor:
    """Train and gossip like an honest agent, but with every label y turned into C − 1 − y."""
    return ctx.train(lambda y, classes: classes - 1 - y)
