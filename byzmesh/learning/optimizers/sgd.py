from byzmesh.core import Tensor
from byzmesh.learning.optimizers import Defaults


@Defaults("sgd", l2=None)
def sgd(parameters: list[Tensor], lr: float) -> None:
    """x ← x − α·(∇loss + l2·x), with --momentum if that is given."""
    # It returns no optimizer: `FlatSGD` then steps on the flat vector, since torch.optim costs every agent 120 MB.
