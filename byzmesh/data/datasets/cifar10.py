from byzmesh.data.dataset import Dataset, Source
from byzmesh.data.parsers.cifar import find_cifar


def cifar10(source: Source) -> Dataset:
    """60,000 colour pictures of 32×32 pixels in ten classes (Krizhevsky, Nair and Hinton)."""
    return find_cifar(source)
