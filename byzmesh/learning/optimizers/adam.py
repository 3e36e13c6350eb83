from typing import Any

from byzmesh.core import Positive, Tensor
from byzmesh.learning.optimizers import Decay, Defaults


@Defaults("adam")
def adam(parameters: list[Tensor], lr: float, *, beta1: Decay = 0.9, beta2: Decay = 0.999, eps: Positive = 1e-8) -> Any:
    """Adam (Kingma and Ba, 2015), with l2·x added to the gradient."""
    from torch.optim import Adam

    return Adam(parameters, lr, (beta1, beta2), eps, weight_decay=0)
