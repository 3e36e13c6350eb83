"""Tensors inside tuples, lists, dicts and plain objects, as a model takes and returns them."""

import copy
from collections.abc import Callable, Iterator, MutableMapping
from dataclasses import is_dataclass
from types import SimpleNamespace
from typing import Any


def leaves(value: Any) -> Iterator[Any]:
    """Whatever in it is no container, in order."""
    if isinstance(value, MutableMapping):
        parts = value.values()
    elif _is_sequence(value):
        parts = value
    elif _is_plain_object(value):
        parts = vars(value).values()
    else:
        yield value
        return
    for part in parts:
        yield from leaves(part)


def mapped(change: Callable[[Any], Any], value: Any) -> Any:
    """The same containers anew, with `change` applied to their leaves in order."""
    if isinstance(value, MutableMapping):
        new = copy.copy(value)
        for key, part in value.items():
            new[key] = mapped(change, part)
        return new
    if _is_sequence(value):
        parts = [mapped(change, part) for part in value]
        return value._make(parts) if hasattr(value, "_make") else type(value)(parts)
    if _is_plain_object(value):
        new = copy.copy(value)
        vars(new).update(mapped(change, vars(value)))
        return new
    return change(value)


def _is_sequence(value: Any) -> bool:
    """A PackedSequence is a tuple, but it stands for one tensor."""
    return isinstance(value, tuple | list) and not hasattr(value, "to")


def _is_plain_object(value: Any) -> bool:
    return isinstance(value, SimpleNamespace) or (is_dataclass(value) and hasattr(value, "__dict__"))
