"""Data sets. Each file holds one function of the same name: `dataset(source) -> Dataset`."""

from typing import Annotated

from annotated_types import Gt


def standardization(*, mean: float = 0.0, std: Annotated[float, Gt(0)] = 1.0) -> None:
    """The options that every data set takes: features become (x − mean)/std."""
