from __future__ import annotations

from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from byzmesh.data.dataset import Dataset, Source


def cifar10(source: Source) -> Dataset:
    """60,000 colour pictures of 32×32 pixels in ten classes (Krizhevsky, Nair and Hinton)."""
    from byzmesh.data.readers.cifar import find_cifar

    return find_cifar(source)
