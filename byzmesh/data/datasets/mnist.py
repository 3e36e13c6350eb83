from byzmesh.data.dataset import Dataset, Source
from byzmesh.data.parsers.idx import MNIST


def mnist(source: Source) -> Dataset:
    """70,000 handwritten digits of 28×28 pixels (LeCun, Cortes and Burges)."""
    return Dataset(*MNIST.load(source), list("0123456789"))
