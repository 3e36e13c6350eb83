"""Classification: cross entropy on logits, and accuracy. Training, evaluation and diagnostics all use these."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from byzmesh.core import Tensor


def loss(output: Tensor, target: Tensor, *, per_sample: bool = False) -> Tensor:
    """−log softmax(output)[target], as the mean over the batch or for each sample."""
    from torch.nn.functional import cross_entropy  # not at the top: planning a study reads this module too

    return cross_entropy(output, target, reduction="none" if per_sample else "mean")


def correct(output: Tensor, target: Tensor) -> Tensor:
    """For each sample, whether its largest logit is the target's."""
    return output.argmax(dim=-1) == target


def log_probabilities(logits: NDArray[Any]) -> NDArray[Any]:
    """log softmax of each row, for the closed forms in NumPy. A sample's loss is minus its target's entry."""
    shifted: NDArray[Any] = logits - logits.max(axis=1, keepdims=True)
    shifted -= np.log(np.exp(shifted).sum(axis=1, keepdims=True))
    return shifted
