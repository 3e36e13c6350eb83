"""The one place that decides which array library computes, and that hands out scratch space.

Components pass torch tensors to each other. The arithmetic on them runs in NumPy on a CPU, where a call costs a
fraction of torch's, and in torch on a GPU. It needs `out=`, which the array API standard lacks, so it keeps to the
functions that both libraries spell alike. Importing this module imports neither.
"""

from __future__ import annotations

import math
import sys
import threading
from collections.abc import Sequence
from functools import cache
from typing import TYPE_CHECKING, Any, TypeAlias

if TYPE_CHECKING:
    from torch import Tensor as Tensor
else:
    Tensor = Any  # so that listing the components needs no torch

Array: TypeAlias = Any
"""A NumPy array, or a tensor on a GPU."""
CPU_CHUNK, GPU_CHUNK = 2**15, 2**21

_SCRATCH = threading.local()


def as_array(tensor: Tensor) -> Array:
    """The same memory, in the form to compute with."""
    return tensor.numpy() if tensor.is_cpu else tensor


def as_tensor(array: Array) -> Tensor:
    """The same memory, in the form to pass on."""
    tensor: Tensor = array if is_torch(array) else sys.modules["torch"].from_numpy(array)
    return tensor


def computable(tensor: Tensor) -> Tensor:
    """As rules and attacks take it: flat, and of single or double precision. If it is that already, itself."""
    tensor = tensor if tensor.dim() == 1 else tensor.flatten()
    return tensor if tensor.dtype.is_floating_point and tensor.dtype.itemsize >= 4 else tensor.float()


def is_torch(array: Array) -> bool:
    """Whether it is a tensor, and not a NumPy array."""
    return hasattr(array, "is_cpu")


def namespace(array: Array) -> Any:
    """The module whose functions take this array."""
    return sys.modules["torch" if is_torch(array) else "numpy"]


def chunks(like: Array, size: int) -> list[slice]:
    """Stretches that cover `size` entries, each short enough for a few rows of it to stay in the cache."""
    return _cut(size, GPU_CHUNK if is_torch(like) else CPU_CHUNK)


def scratch(like: Array, rows: int) -> Array:
    """Rows as long as a chunk of `like`. They are the caller's only until this thread asks for scratch again."""
    spaces: dict[Any, Array] = vars(_SCRATCH)
    width = chunks(like, len(like))[0].stop
    if (key := (like.device, like.dtype, width)) not in spaces or len(spaces[key]) < rows:
        spaces[key] = as_array(as_tensor(like).new_empty(rows, -(-width // 16) * 16))[:, :width]  # aligned rows
    return spaces[key][:rows]


def weighted_sum(rows: Array, weights: Sequence[float]) -> Array:
    """One matrix product: a sum along the agent axis is several times slower."""
    return namespace(rows).asarray(weights, dtype=rows.dtype, device=rows.device) @ rows


def stacked(vectors: Sequence[Tensor]) -> Array:
    """A new matrix with these rows."""
    arrays = list(map(as_array, vectors))
    return namespace(arrays[0]).concatenate(arrays).reshape(len(arrays), -1)


def magnitude(*tensors: Tensor) -> float:
    """The size of the largest entry: infinite if any is not finite."""
    sizes = [float(tensor.abs().max()) for tensor in tensors if tensor.is_floating_point() and tensor.numel()]
    return max(sizes, default=0.0) if math.isfinite(sum(sizes)) else math.inf


def new_like(array: Array) -> Array:
    """Memory for a result. NumPy asks the system for huge pages, which a large model fills several times faster."""
    return namespace(array).empty_like(array)


@cache
def _cut(size: int, width: int) -> list[slice]:
    return [slice(start, min(start + width, size)) for start in range(0, size, width)]
