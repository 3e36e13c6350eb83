from byzmesh.core import Tensor
from byzmesh.learning.metrics import Metric
from byzmesh.learning.tasks.language import counted


@Metric("higher", whole_set=False, tasks=("classification", "multilabel", "language"))
def accuracy(output: Tensor, target: Tensor) -> Tensor:
    """The share of the classes, labels or next tokens that are predicted correctly."""
    if output.shape == target.shape:
        return ((output > 0) == target).double().mean(dim=1)
    right = output.argmax(dim=-1) == target
    return right if target.ndim == 1 else right.sum(dim=1).double() / counted(target).clamp(min=1)
