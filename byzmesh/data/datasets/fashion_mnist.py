from byzmesh.data.dataset import Dataset, Source
from byzmesh.data.parsers.idx import FASHION

CLASSES = ["T-shirt", "trouser", "pullover", "dress", "coat", "sandal", "shirt", "sneaker", "bag", "boot"]


def fashion_mnist(source: Source) -> Dataset:
    """70,000 pictures of clothes, 28×28 pixels (Xiao, Rasul and Vollgraf)."""
    return Dataset(*FASHION.load(source), CLASSES)
