"""Data sets. Each file holds one function of the same name: `dataset(source) -> Dataset`."""

from byzmesh.core import Positive


def standardization(*, mean: float = 0.0, std: Positive = 1.0) -> None:
    """The options that every data set takes: features become (x − mean)/std."""
