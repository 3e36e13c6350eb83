from __future__ import annotations

from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from agent.learning.data import Dataset, Source

CLASSES = ["T-shirt", "trouser", "pullover", "dress", "coat", "sandal", "shirt", "sneaker", "bag", "boot"]


def fashion_mnist(source: Source) -> Dataset:
    """70,000 pictures of clothes, 28×28 pixels (Xiao, Rasul and Vollgraf)."""
    from agent.learning.data import Dataset
    from agent.learning.idx import FASHION

    return Dataset(*FASHION.load(source), CLASSES)
