from typing import Any

from byzmesh.core import Positive, Tensor
from byzmesh.learning.optimizers import Decay, Defaults


@Defaults("adam", l2=0.01)
def adamw(
    parameters: list[Tensor], lr: float, *, beta1: Decay = 0.9, beta2: Decay = 0.999, eps: Positive = 1e-8
) -> Any:
    """Adam with decoupled weight decay (Loshchilov and Hutter, 2019): each step also subtracts α·l2·x."""
    from torch.optim import AdamW

    return AdamW(parameters, lr, (beta1, beta2), eps, weight_decay=0)
