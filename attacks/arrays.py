"""NumPy on a CPU and torch on a GPU, for the operators that both have. NumPy's cost far less per call."""

from __future__ import annotations

import sys
from collections.abc import Sequence
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from torch import Tensor


class _View:
    """Kept on a tensor, since making one costs as much as adding two small models."""

    def __init__(self, array: Any) -> None:
        self.array = array

    def __reduce__(self) -> tuple[type, tuple[()]]:
        return type(None), ()  # a copy of the tensor has other memory


def lightest(tensor: Tensor) -> Any:
    """The same memory."""
    if view := tensor.__dict__.get("_view"):
        return view.array
    if not tensor.is_cpu:
        return tensor
    view = tensor.__dict__["_view"] = _View(tensor.numpy())
    return view.array


def namespace(array: Any) -> Any:
    """The module whose functions take this array."""
    return sys.modules["torch" if hasattr(array, "is_cpu") else "numpy"]


def as_tensor(array: Any) -> Tensor:
    tensor: Tensor = array if hasattr(array, "is_cpu") else sys.modules["torch"].from_numpy(array)
    if tensor is not array:
        tensor.__dict__["_view"] = _View(array)
    return tensor


def weighted_sum(rows: Any, weights: Sequence[float]) -> Any:
    """One matrix product: a sum along the agent axis is several times slower."""
    return namespace(rows).asarray(weights, dtype=rows.dtype, device=rows.device) @ rows


def stacked(vectors: Sequence[Tensor]) -> Any:
    arrays = list(map(lightest, vectors))
    return namespace(arrays[0]).concatenate(arrays).reshape(len(arrays), -1)
