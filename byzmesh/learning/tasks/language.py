"""Language modelling: cross entropy on the next token, at every position whose target is not −100."""

from byzmesh.core import Tensor
from byzmesh.learning.tasks import TaskKind


def scores(output: Tensor, target: Tensor, tokens: int) -> Tensor | None:
    """A pretrained model may know more tokens than the targets use."""
    return output if output.shape[:-1] == target.shape and output.shape[-1] >= tokens else None


def wanted(target: tuple[int, ...], tokens: int) -> str:
    """For an error message."""
    return f"logits of the shape {(*target, tokens)}"


def counted(target: Tensor) -> Tensor:
    """For each sample, how many of its positions count."""
    return (target >= 0).sum(dim=1)


def loss(output: Tensor, target: Tensor, *, per_sample: bool = False) -> Tensor:
    """The mean over the positions of the batch, or of each sample."""
    from torch.nn.functional import cross_entropy

    totals = cross_entropy(output.flatten(0, 1), target.flatten(), reduction="none").view(target.shape).sum(dim=1)
    return totals / counted(target).clamp(min=1) if per_sample else totals.sum() / counted(target).sum().clamp(min=1)


TASK = TaskKind(scores, wanted, loss, ("perplexity", "accuracy"), model="transformer", optimizer="adamw")
