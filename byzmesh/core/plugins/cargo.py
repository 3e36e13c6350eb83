"""The arrays, tables and lists that an object carries along, as a closure does with every variable that it names."""

import hashlib
import io
import pickle
from collections import OrderedDict
from collections.abc import Callable
from types import ModuleType
from typing import Any, NoReturn

import numpy as np

from byzmesh.core import BadInput
from byzmesh.core.migrations import upgraded_global
from byzmesh.core.plugins.pickling import pickled

LEAST_ITEMS = 8
LEAST_LETTERS = 2000
_PLAIN = (int, float, str, bytes, list, tuple, dict, np.generic)


def is_table(thing: Any) -> bool:
    """Whether it is a frame, a Dataset or their like, which have no other use than to hold samples."""
    kinds = {kind.__name__ for kind in type(thing).__mro__}
    return not kinds.isdisjoint(("DataFrame", "Dataset", "DataLoader", "Table", "RecordBatch"))


def is_cargo(thing: Any) -> bool:
    """Whether it could hold samples."""
    if isinstance(thing, type | ModuleType | np.generic):
        return False
    if "Uninitialized" in type(thing).__name__:  # a lazy module's parameter, which has no shape yet
        return False
    if isinstance(thing, str):
        return len(thing) >= LEAST_LETTERS
    if isinstance(thing, list | set | tuple | dict):
        return len(thing) >= LEAST_ITEMS and _holds_values(thing)
    return is_table(thing) or (hasattr(type(thing), "shape") and hasattr(type(thing), "__getitem__"))


def cargo_of(thing: object) -> list[Any]:
    """All that it carries, at any depth."""
    found: list[Any] = []

    def noted(part: Any) -> int | None:
        if not is_cargo(part):
            return None
        found.append(part)
        return len(found)

    pickled(thing, noted)
    return found


def without(thing: object, is_unwanted: Callable[[Any, bool], bool]) -> bytes | None:
    """Its pickle, with only the key and the shape of each unwanted part. None if it has no such part.

    `is_unwanted` is given a part, and whether that belongs to the make-up of a module, a state_dict or a graph.
    """
    known: set[int] = set()
    cut: list[tuple[str, list[int]]] = []

    def reference(part: Any) -> object:
        known.update(map(_place, _make_up(part)))
        if not (is_cargo(part) and is_unwanted(part, _place(part) in known)):
            return None
        cut.append((key_of(part), _shape(part)))
        return cut[-1]

    content = pickled(thing, reference)
    return content if cut else None


def key_of(part: Any) -> str:
    """The same for the same values, in any process."""
    values = part.detach().cpu() if hasattr(part, "detach") else part
    try:
        array = np.asarray(values) if hasattr(part, "shape") and not is_table(part) else None
    except (TypeError, ValueError, RuntimeError):
        array = None
    if array is not None and not array.dtype.hasobject:
        content = f"{type(part).__name__} {array.dtype} {array.shape}".encode() + array.tobytes()
    else:
        content = part.to_csv().encode() if hasattr(part, "iloc") else pickled(part)
    return hashlib.sha256(content).hexdigest()


def unpickled(content: bytes, found: Callable[[str], bytes | None] = lambda key: None) -> Any:
    """This runs it. A part that was left out is `found` by its key, or else only its shape is known."""

    class Unpickler(pickle.Unpickler):
        def persistent_load(self, reference: Any) -> Any:
            key, shape = reference
            part = found(key)
            return Withheld(tuple(shape)) if part is None else pickle.loads(part)

        def find_class(self, module: str, name: str) -> Any:
            return super().find_class(*upgraded_global(module, name))

    return Unpickler(io.BytesIO(content)).load()


class Withheld:
    """Stands for samples that are not on this machine. Most code that names them wants only their shape."""

    def __init__(self, shape: tuple[int, ...]) -> None:
        self.shape, self.ndim = shape, len(shape)

    def __len__(self) -> int:
        return self.shape[0]

    def size(self, axis: int | None = None) -> Any:
        """As a tensor's."""
        return self.shape if axis is None else self.shape[axis]

    def __getitem__(self, key: Any) -> "Withheld":
        if self.ndim < 2 or not isinstance(key, int | slice):
            self._refuse()
        return Withheld(np.broadcast_to(0, self.shape)[key].shape)

    def __getattr__(self, name: str) -> NoReturn:
        if name.startswith("_"):
            raise AttributeError(name)
        self._refuse()

    def _refuse(self, *arguments: Any, **keywords: Any) -> NoReturn:
        raise BadInput(
            "This run's code uses samples that it carried with it, and a run folder holds none. Give them again, as in "
            "resume(folder, dataset=(x, y)), or go on as the user and on the machine that made the run."
        )

    __array__ = __iter__ = __bool__ = __eq__ = __matmul__ = __mul__ = __add__ = __sub__ = _refuse


def _shape(part: Any) -> list[int]:
    if hasattr(part, "shape"):
        return list(map(int, part.shape))
    return [len(part)] if hasattr(part, "__len__") else []


def _make_up(thing: Any) -> list[Any]:
    if isinstance(thing, OrderedDict) and hasattr(thing, "_metadata"):
        return [thing, *thing.values()]
    if type(thing).__module__.startswith("networkx.classes") and hasattr(thing, "adjacency"):
        tables = [each for each in vars(thing).values() if isinstance(each, dict)]
        return [*tables, *(row for table in tables for row in table.values())]
    if not any(kind.__name__ == "Module" for kind in type(thing).__mro__):
        return []
    return [each for name in ("_parameters", "_buffers") for each in getattr(thing, name, {}).values()]


def _place(thing: Any) -> int:
    """A parameter is pickled through another tensor on the same memory."""
    is_tensor = hasattr(type(thing), "data_ptr") and is_cargo(thing)
    return int(thing.data_ptr()) if is_tensor and not thing.is_sparse else id(thing)


def _holds_values(collection: Any) -> bool:
    """A function's own tables are tuples and dicts too, but of names alone or of mixed types."""
    items = collection.values() if isinstance(collection, dict) else collection
    kinds = set(map(type, items))
    if isinstance(collection, tuple | dict) and (kinds == {str} or (len(kinds) > 1 and kinds != {int, float})):
        return False
    return all(issubclass(kind, _PLAIN) or hasattr(kind, "shape") for kind in kinds)
