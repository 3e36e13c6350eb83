"""A sample's features as NumPy holds them: an array, or a record with a field for each of several inputs."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from byzmesh.core import BadInput

MASKS = {"attention_mask": 1, "token_type_ids": 0}
"""Inputs that say nothing as long as all their entries have this value."""


@dataclass(frozen=True)
class Input:
    """One of several inputs of a sample. Those of a tuple are named by their places."""

    name: str
    shape: list[int]
    dtype: str


def array_of(thing: Any) -> NDArray[Any]:
    """A tensor, a frame, an image or a list as an array. What is no array, such as a ragged list, has type object."""
    if hasattr(thing, "is_sparse") and hasattr(thing, "detach"):
        thing = thing.detach().cpu().to_dense()
        thing = (thing.float() if str(thing.dtype) == "torch.bfloat16" else thing).numpy()
    try:
        array = np.asarray(thing)
    except (ValueError, KeyError, TypeError):
        return np.array(None)
    if array.dtype == object and all(isinstance(each, str) for each in array.flat):
        return array.astype(str)
    return np.char.decode(array, "utf-8", "backslashreplace") if array.dtype.kind == "S" else array


def numbers_of(thing: Any, name: str) -> NDArray[Any]:
    """As an array, which must hold numbers. `name` starts the error."""
    array = array_of(thing)
    if array.dtype.kind in "fiub":
        return array
    if array.dtype.kind == "U":
        found = "text"
    elif isinstance(thing, list | tuple) or (isinstance(thing, np.ndarray) and thing.dtype == object):
        found = "parts of unequal shapes, or parts that are no numbers"
    else:
        found = f"a {type(thing).__name__}"
    advice = "Make it an array of numbers, or give a DataLoader whose collate_fn makes batches of such samples."
    raise BadInput(f"{name} holds {found}. {advice}")


def records_of(inputs: Mapping[Any, NDArray[Any]], leading: int) -> NDArray[Any]:
    """These inputs side by side, with masks last. They share so many `leading` axes: 0 for a sample, 1 for a set."""
    fields = {str(name): inputs[name] for name in sorted(inputs, key=lambda name: name in MASKS)}
    dtype = [(name, array.dtype, array.shape[leading:]) for name, array in fields.items()]
    records = np.empty(next(iter(fields.values())).shape[:leading], dtype)
    for name, array in fields.items():
        records[name] = array
    return records


def fields_of(x: NDArray[Any]) -> dict[str, NDArray[Any]]:
    """Each input by its name. A plain array is the only one, and has no name."""
    return {name: x[name] for name in x.dtype.names} if x.dtype.names else {"": x}


def input_beside(x: NDArray[Any], y: NDArray[Any]) -> NDArray[Any]:
    """The input that has a token for each entry of the targets, as a decoder's has. Otherwise the first."""
    inputs = fields_of(x)
    alike = (each for name, each in inputs.items() if name not in MASKS and each.dtype.kind in "iu")
    return next((each for each in alike if each.shape == y.shape), next(iter(inputs.values())))


def inputs_in(x: NDArray[Any]) -> list[Input]:
    """Those of a batch of records. Empty for a plain array."""
    return [Input(name, list(x[name].shape[1:]), x[name].dtype.name) for name in x.dtype.names or ()]


def says_nothing(name: Any, values: Any) -> bool:
    """Whether this input is a mask that hides nothing."""
    return name in MASKS and bool((array_of(values) == MASKS[name]).all())


def as_features(inputs: Mapping[Any, NDArray[Any]], leading: int, own_model: bool, where: str) -> NDArray[Any]:
    """Records for a user's model. A built-in one takes a single array."""
    if own_model:
        return records_of(inputs, leading)
    needed = [array for name, array in inputs.items() if not says_nothing(name, array)]
    if len(needed) != 1:
        raise BadInput(
            f"A sample of {where} has the inputs {', '.join(map(str, inputs))}, and a built-in model takes one. "
            "Keep one, or give a --model of your own."
        )
    return needed[0]
