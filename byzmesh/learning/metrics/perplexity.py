from byzmesh.core import Tensor
from byzmesh.learning.metrics import Metric
from byzmesh.learning.tasks import classification, language


@Metric("lower", whole_set=False, tasks=("language", "classification"), finish=lambda mean: mean.exp())
def perplexity(output: Tensor, target: Tensor) -> Tensor:
    """The exponential of the mean cross entropy per token."""
    loss = language.loss if target.ndim > 1 else classification.loss
    return loss(output, target, per_sample=True)
