"""The forms in which Python code holds data."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Any

from numpy.typing import NDArray

from byzmesh.core import BadInput
from byzmesh.data.inputs import array_of, as_features
from byzmesh.data.lazy import Recipe
from byzmesh.data.loaders import batch_size_of
from byzmesh.data.raw import Part, Raw
from byzmesh.data.torch_datasets import is_torch_data, read_datasets

KEYS = ("x_train", "y_train", "x_test", "y_test")
UNSPLIT_KEYS = ("x", "y")
SITE_KEYS = ("site_train", "site_test", "site")
MOST_DENSE_BYTES = 8 * 2**30


def as_raw(found: Any, recipe: Recipe) -> Raw | None:
    """From what a plug-in returned. None if it is in no known form."""
    where = f"the dataset {recipe.choice.name}"
    if isinstance(found, Mapping) and not parts_of(found):
        named = dict(found)
        for x, y in (("x_train", "y_train"), ("x_test", "y_test"), UNSPLIT_KEYS):
            if x in named and y in named:
                named[x] = _with_inputs_joined(named[x], named[y], recipe, where)
        return from_arrays(named, where)
    if not (parts := parts_of(found)):
        return None
    if all(map(is_torch_data, parts)) and len(parts) <= 2:
        return read_datasets(parts, recipe)
    batch_size = batch_size_of(parts[0])
    if len(parts) == 2 and all(is_torch_data(part) or (isinstance(part, tuple) and len(part) == 2) for part in parts):
        pairs = (part if isinstance(part, tuple) else _pair(part, recipe) for part in parts)
        parts = [array for pair in pairs for array in pair]
    if len(parts) not in (2, 4):
        return None
    parts = list(parts)
    for place in range(0, len(parts), 2):
        parts[place] = _with_inputs_joined(parts[place], parts[place + 1], recipe, where)
    arrays = [part if hasattr(part, "columns") else _dense(part, where) for part in parts]
    if len(arrays) == 4 and _is_in_scikit_order(list(map(array_of, arrays))):
        arrays[1:3] = arrays[2], arrays[1]
    keys = KEYS if len(arrays) == 4 else UNSPLIT_KEYS
    raw = from_arrays(dict(zip(keys, arrays, strict=True)), where)
    return raw and replace(raw, batch_sizes=(batch_size, None))


def parts_of(found: Any) -> Sequence[Any]:
    """The items of a tuple, the `train` and `test` of a dict, or a Dataset by itself."""
    if isinstance(found, Mapping):
        return [found["train"], found["test"]] if "train" in found and "test" in found else []
    if isinstance(found, tuple | list):
        return found
    return [found] if is_torch_data(found) else []


def from_arrays(arrays: Mapping[str, Any], where: str) -> Raw | None:
    """From the four `KEYS` or the two `UNSPLIT_KEYS`, and their sites. None if some are lacking."""
    names = list(map(str, getattr(arrays.get("x_train", arrays.get("x")), "columns", ())))

    def part(suffix: str) -> Part:
        x, y, site = (arrays.get(name + suffix) for name in ("x", "y", "site"))
        x = in_order(x, names, f"x{suffix} in {where}")
        return Part(_dense(x, where), _dense(y, where), None if site is None else array_of(site))

    if all(key in arrays for key in KEYS):
        return Raw(where, part("_train"), part("_test"), feature_names=names)
    return Raw(where, part(""), feature_names=names) if all(key in arrays for key in UNSPLIT_KEYS) else None


def in_order(x: Any, names: list[str], where: str) -> Any:
    """A frame's columns of these names. Anything else goes by position, and so do columns that are only numbered."""
    columns = {str(column): column for column in getattr(x, "columns", ())}
    if (
        not names
        or not columns
        or list(map(str, x.columns)) == names
        or any(all(map(str.isdigit, each)) for each in (names, columns))
    ):
        return x
    if lacking := [name for name in names if name not in columns]:
        raise BadInput(f"{where} lacks the training set's column {lacking[0]!r}. Give it the same columns.")
    return x[[columns[name] for name in names]]


def _with_inputs_joined(x: Any, y: Any, recipe: Recipe, where: str) -> Any:
    """A dict or a tuple of arrays as records. A tuple with an entry for each target holds samples, and stays."""
    if not isinstance(x, Mapping | tuple) or not x or (isinstance(x, tuple) and (len(x),) == array_of(y).shape[:1]):
        return x
    inputs = {name: _dense(each, where) for name, each in (x.items() if isinstance(x, Mapping) else enumerate(x))}
    if len(lengths := {array.shape[:1] for array in inputs.values()}) > 1 or lengths == {()}:
        shapes = ", ".join(f"{name} {array.shape}" for name, array in inputs.items())
        raise BadInput(f"The inputs in {where} have the shapes {shapes}. Give each of them a row for each sample.")
    return as_features(inputs, 1, recipe.several_inputs, where)


def _dense(thing: Any, where: str) -> NDArray[Any]:
    if not hasattr(thing, "toarray"):
        array = array_of(thing)
        if array.dtype == object and not array.ndim and isinstance(thing, list | tuple):
            advice = "Pad them to one shape, or give a DataLoader whose collate_fn does."
            raise BadInput(f"The samples in {where} have unequal shapes, or are no numbers. {advice}")
        return array
    if (size := thing.shape[0] * thing.shape[-1] * thing.dtype.itemsize) > MOST_DENSE_BYTES:
        found = f"A sparse matrix in {where} would take {size / 2**30:,.0f} GB as the dense one that models are given"
        raise BadInput(f"{found}, and the limit is 8. Keep fewer features, or give a Dataset of dense rows.")
    return array_of(thing.toarray())


def _pair(dataset: Any, recipe: Recipe) -> tuple[NDArray[Any], NDArray[Any]]:
    """A Dataset beside plain arrays."""
    raw = read_datasets([dataset], recipe)
    if raw.drawer:
        raise BadInput(f"{raw.where} has a lazy or random Dataset beside plain arrays. Make a Dataset of both.")
    return raw.train.x, raw.train.y


def _is_in_scikit_order(arrays: Sequence[NDArray[Any]]) -> bool:
    """`train_test_split` returns x_train, x_test, y_train, y_test."""

    def fits(x: NDArray[Any], y: NDArray[Any], x_test: NDArray[Any], y_test: NDArray[Any]) -> bool:
        return x.shape[:1] == y.shape[:1] and x_test.shape[:1] == y_test.shape[:1] and x.shape[1:] == x_test.shape[1:]

    first, second, third, fourth = arrays
    if not fits(first, third, second, fourth):
        return False
    return not fits(first, second, third, fourth) or first.dtype == second.dtype != third.dtype == fourth.dtype
