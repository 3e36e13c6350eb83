from typing import Annotated

from annotated_types import Ge

from attacks.context import AttackContext, Traits
from byzmesh.core.arrays import Tensor


@Traits(sees="victim")
def gaussian(ctx: AttackContext, *, std: Annotated[float, Ge(0)] = 1.0) -> Tensor:
    """Fresh N(0, std²) entries, independent per attacker, victim and round."""
    import torch

    noise = ctx.rng.standard_normal(len(ctx.model), dtype="float32")
    return torch.from_numpy(noise).mul_(std).to(ctx.model.device)
