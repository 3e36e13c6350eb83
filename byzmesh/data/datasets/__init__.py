"""Data sets. Each file holds one function of the same name: `dataset(source) -> Dataset`."""

from typing import Literal

from byzmesh.core import Positive


def standardization(
    *,
    normalize: bool | Literal["features"] | None = None,
    mean: float = 0.0,
    std: Positive = 1.0,
    as_image: bool | None = None,
    round_to: Literal["float32", "float64"] = "float64",
) -> None:
    """The options that every data set takes.

    normalize standardizes each column and a regression's targets. as_image divides uint8 by 255, and then x becomes
    (x − mean)/std. round_to is the type that numbers take before they are filled and standardized.
    """
