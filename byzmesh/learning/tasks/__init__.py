"""Tasks. A task is a loss and its metrics. Each file holds one, as `TASK`, and imports torch only to compute."""

from collections.abc import Callable
from dataclasses import dataclass

from byzmesh.core import Tensor


@dataclass(frozen=True)
class TaskKind:
    """How a task reads a model's output, and what it uses unless the user names something else."""

    scores: Callable[[Tensor, Tensor, int], Tensor | None]
    """From an output, its target and the number of classes, to what the loss takes. None if the shape is wrong."""
    wanted: Callable[[tuple[int, ...], int], str]
    """What an output must be, given the shape of the target and the number of classes."""
    loss: Callable[..., Tensor]
    """Of scores and their target: the mean over the batch or, with `per_sample=True`, one for each sample."""
    metrics: tuple[str, ...]
    levels: int | None = None
    """How many values one entry of a target takes, as an attack that relabels is told. None for one per class."""
    model: str = "softmax"
    optimizer: str = "sgd"
