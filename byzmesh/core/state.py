"""What components keep from round to round: tensors, NumPy arrays and JSON values, in lists, tuples and dicts."""

import sys
from collections.abc import Sequence
from typing import Any

from byzmesh.core.arrays import Array, as_tensor
from byzmesh.core.errors import PluginFailed


def flattened(value: Any, arrays: dict[str, Any], path: str = "") -> Any:
    """As JSON, with its tensors and arrays moved into `arrays`. Raises `PluginFailed` for what would not come back."""
    np, torch = sys.modules["numpy"], sys.modules["torch"]
    if isinstance(value, str | int | float | None) and not isinstance(value, np.float64):
        return value
    if isinstance(value, dict):
        inner = ((key, f"{path}/{key}".lstrip("/")) for key in value)
        return {"dict": [[flattened(key, arrays, at), flattened(value[key], arrays, at)] for key, at in inner]}
    if isinstance(value, list) or type(value) is tuple:
        items = [flattened(item, arrays, f"{path}/{place}") for place, item in enumerate(value)]
        return {"tuple": items} if type(value) is tuple else items
    key = f"{path}#{len(arrays)}" if path in arrays else path
    if isinstance(value, torch.Tensor) and value.layout is torch.strided and not value.is_complex():
        bits = value.view(torch.int16) if value.dtype is torch.bfloat16 else value  # which NumPy lacks
        arrays[key] = bits.detach().cpu().contiguous().numpy()
        return {"bfloat16" if bits is not value else "tensor": key}
    if isinstance(value, np.ndarray | np.generic) and value.dtype.kind in "biuf":
        arrays[key] = np.asarray(value, order="C")
        return {"array" if isinstance(value, np.ndarray) else "scalar": key}
    raise PluginFailed(
        f"The state {path} cannot be checkpointed: it is a {type(value).__name__}. Keep tensors, NumPy arrays, "
        "numbers and text, in lists, tuples and dicts; or turn checkpoints off with --checkpoint-every 0."
    )


def rebuilt(tree: Any, arrays: dict[str, Any], device: Any) -> Any:
    """What was `flattened`, with its tensors on `device`."""
    import torch

    if not isinstance(tree, dict):
        return [rebuilt(item, arrays, device) for item in tree] if isinstance(tree, list) else tree
    ((kind, content),) = tree.items()
    if kind in ("dict", "tuple"):
        return (dict if kind == "dict" else tuple)(rebuilt(content, arrays, device))
    if kind in ("array", "scalar"):
        return arrays[content].copy() if kind == "array" else arrays[content][()]
    tensor = torch.tensor(arrays[content], device=device)
    return tensor.view(torch.bfloat16) if kind == "bfloat16" else tensor


def detach(state: dict[Any, Any], buffers: Sequence[Array]) -> None:
    """Copy whatever in `state` lies in one of these buffers, since it would go on changing with them."""
    if state:
        spaces = [as_tensor(buffer).untyped_storage() for buffer in buffers]
        _detached(state, {range(space.data_ptr(), space.data_ptr() + space.nbytes()) for space in spaces})


def _detached(value: Any, live: set[range]) -> Any:
    if isinstance(value, dict | list):
        for key in value if isinstance(value, dict) else range(len(value)):
            if (item := _detached(value[key], live)) is not value[key]:
                value[key] = item
    elif type(value) is tuple:
        return tuple(_detached(item, live) for item in value)
    elif isinstance(value, sys.modules["torch"].Tensor) and not value.is_sparse:
        return value.clone() if any(value.data_ptr() in span for span in live) else value
    elif isinstance(value, sys.modules["numpy"].ndarray):
        return value.copy() if any(value.ctypes.data in span for span in live) else value
    return value
