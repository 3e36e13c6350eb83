from __future__ import annotations

from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from agent.learning.data import Dataset, Source


def mnist(source: Source) -> Dataset:
    """70,000 handwritten digits of 28×28 pixels (LeCun, Cortes and Burges)."""
    from agent.learning.data import Dataset
    from agent.learning.idx import MNIST

    return Dataset(*MNIST.load(source), list("0123456789"))
