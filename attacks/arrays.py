"""NumPy on a CPU and torch on a GPU, for the operators that both have. NumPy's cost far less per call."""

from __future__ import annotations

import sys
from collections.abc import Sequence
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from torch import Tensor


def lightest(tensor: Tensor) -> Any:
    """The same memory."""
    return tensor.numpy() if tensor.is_cpu else tensor


def namespace(array: Any) -> Any:
    """The module whose functions take this array."""
    return sys.modules["numpy" if type(array).__module__ == "numpy" else "torch"]


def as_tensor(array: Any) -> Tensor:
    tensor: Tensor = sys.modules["torch"].from_numpy(array) if type(array).__module__ == "numpy" else array
    return tensor


def weighted_sum(rows: Any, weights: Sequence[float]) -> Any:
    """One matrix product: a sum along the agent axis is several times slower."""
    return namespace(rows).asarray(weights, dtype=rows.dtype, device=rows.device) @ rows


def stacked(vectors: Sequence[Tensor]) -> Any:
    arrays = [lightest(vector) for vector in vectors]
    return namespace(arrays[0]).concatenate(arrays).reshape(len(arrays), -1)
