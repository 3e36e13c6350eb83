"""The type and layout in which a model is given its features."""

import math
from dataclasses import dataclass
from typing import Any, Literal

import numpy as np
from numpy.typing import NDArray

from byzmesh.data.inputs import fields_of, records_of

Layout = Literal["as given", "channel added", "channels first"]
AS_GIVEN = "as given"
"""The type of several inputs, each of which keeps its own. Any other makes them float32 and int64."""


@dataclass(frozen=True)
class Form:
    """From features as the user has them to those that a model takes."""

    dtype: str = "float32"
    layout: Layout = "as given"
    pixels: bool = True
    """uint8 features are divided by 255."""

    def stored(self, x: NDArray[Any]) -> NDArray[Any]:
        """A batch in this layout and type. uint8 becomes float32 only batch by batch, which saves memory."""
        if x.dtype.names:
            return x if self.dtype == AS_GIVEN else records_of(_widened(fields_of(x)), leading=1)
        if self.layout != "as given":
            x = x[:, None] if self.layout == "channel added" else x.transpose(0, 3, 1, 2)
        compact = x.dtype == np.uint8 and self.dtype == "float32"
        return np.ascontiguousarray(x, None if compact else self.dtype)


def conventional_layout(x: Any) -> Layout:
    """What torch's layers expect of a single feature, of grey images, and of images with their channels last."""
    if x.ndim in (1, 3):
        return "channel added"
    return "channels first" if x.ndim == 4 and x.shape[3] <= 4 < x.shape[1] else "as given"


def conventional_form(x: NDArray[Any], pixels: bool | None) -> Form:
    """float32 with the channels first, as built-in models take it. `pixels` is None unless someone has said."""
    return Form("float32", conventional_layout(x), _is_image(x) or bool(_flat_sides(x)) if pixels is None else pixels)


def forms_to_try(x: NDArray[Any], pixels: bool | None, scaled: bool) -> list[Form]:
    """For a user's model: first as given, and last the conventional form. `scaled` features must be floats."""
    last = conventional_form(x, pixels)
    if x.dtype == np.uint8 and (pixels or (pixels is None and (_is_image(x) or _is_smooth_flat_image(x)))):
        types = []
    elif x.dtype.kind == "f":
        types = [x.dtype.name]
    else:  # an embedding takes no narrow integers
        types = [] if scaled else [x.dtype.name, "int64"]
    layouts: tuple[Layout, ...] = ("as given", last.layout)
    forms = [
        Form(dtype, layout, dtype == "float32" and last.pixels) for layout in layouts for dtype in [*types, "float32"]
    ]
    return list(dict.fromkeys(forms))


def _widened(inputs: dict[str, NDArray[Any]]) -> dict[str, NDArray[Any]]:
    types = {"f": "float32", "i": "int64", "u": "int64", "b": "bool"}
    return {name: array.astype(types[array.dtype.kind]) for name, array in inputs.items()}


def _is_image(x: NDArray[Any]) -> bool:
    """Tokens, counts and masks may have an image's shape, but they do not fill the range of a byte."""
    if x.dtype != np.uint8 or x.ndim not in (3, 4):
        return False
    sides = sorted(x.shape[1:])
    if x.ndim == 3:
        return sides[0] >= 4 and int(x.max()) > 127
    return sides[0] <= 4 <= sides[1] and int(x.max()) > 1


def _flat_sides(x: NDArray[Any]) -> list[int]:
    """The sides of the square images that these rows may be, as MNIST's are in rows of 784."""
    if x.dtype != np.uint8 or x.ndim != 2 or int(x.max()) <= 127:
        return []
    return [int(side) for side in (math.sqrt(x.shape[1] / n) for n in (1, 3)) if side >= 8 and side.is_integer()]


def _is_smooth_flat_image(x: NDArray[Any]) -> bool:
    """A row of bytes may also be text, but only a pixel is like the one below it."""
    for lag in (side * channels for side in _flat_sides(x) for channels in (1, 3)):
        centred = x[:200] - x[:200].mean()
        if (centred[:, lag:] * centred[:, :-lag]).mean() > 0.4 * centred.var():
            return True
    return False
