from __future__ import annotations

import math
from collections.abc import Sequence
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from torch import nn


def softmax(shape: Sequence[int], classes: int) -> nn.Module:
    """Softmax regression: logits W·a + bias, starting from zeros."""
    from agent.learning.linear import Softmax

    return Softmax(math.prod(shape), classes)
