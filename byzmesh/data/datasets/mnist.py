from __future__ import annotations

from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from byzmesh.data.dataset import Dataset, Source


def mnist(source: Source) -> Dataset:
    """70,000 handwritten digits of 28×28 pixels (LeCun, Cortes and Burges)."""
    from byzmesh.data.dataset import Dataset
    from byzmesh.data.readers.idx import MNIST

    return Dataset(*MNIST.load(source), list("0123456789"))
