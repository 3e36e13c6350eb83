from __future__ import annotations

from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from byzmesh.data.dataset import Dataset, Source

CLASSES = ["T-shirt", "trouser", "pullover", "dress", "coat", "sandal", "shirt", "sneaker", "bag", "boot"]


def fashion_mnist(source: Source) -> Dataset:
    """70,000 pictures of clothes, 28×28 pixels (Xiao, Rasul and Vollgraf)."""
    from byzmesh.data.dataset import Dataset
    from byzmesh.data.readers.idx import FASHION

    return Dataset(*FASHION.load(source), CLASSES)
