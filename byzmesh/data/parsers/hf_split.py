"""One split of a Hugging Face data set, as a table or as samples. Nothing here imports `datasets`."""

from collections.abc import Iterator
from dataclasses import replace
from typing import Any

import numpy as np

from byzmesh.core import BadInput
from byzmesh.data.class_names import renumbering
from byzmesh.data.inputs import MASKS, array_of
from byzmesh.data.parsers.arrow import arrow_table
from byzmesh.data.parsers.table import Table
from byzmesh.data.targets import IGNORED


class SplitSamples:
    """A split as dicts of features, label and site, each in the type that the split declares."""

    def __init__(self, where: str, part: Any, features: list[str], label: str, site: str | None) -> None:
        self.where, self.inputs, self.label, self.site = where, features, label, site
        self.kinds = {} if is_transformed(part) else part.features
        self.part = part if is_transformed(part) else part.with_format(None)
        if hasattr(self.kinds.get(label), "names"):  # which spares decoding every image to learn its label
            self.class_to_idx = {name: number for number, name in enumerate(self.kinds[label].names)}
            self.targets = np.asarray(part.with_format("arrow")[label][:], np.float64)
            if len(bad := np.flatnonzero(~(self.targets >= 0))):
                raise BadInput(f"{where}, row {bad[0] + 1}: the label is missing. Filter such rows out.")
            self.targets = self.targets.astype(np.int64)

    def __len__(self) -> int:
        return len(self.part)

    def __getitem__(self, row: int) -> dict[str, Any]:
        found = self.part[row]
        for column in (*self.inputs, self.label, self.site):
            if column and found[column] is None:
                raise BadInput(f"{self.where}, row {row + 1}, column {column}: the value is missing. Filter it out.")
        columns = [*self.inputs, *(name for name in MASKS if name in found)]
        inputs = {name: self._array(found[name], self.kinds.get(name), row, name) for name in columns}
        sample = {
            "x": inputs if len(inputs) > 1 else inputs[columns[0]],
            "label": self._target(found[self.label], inputs, row),
        }
        return sample | {"site": name_of(self.kinds.get(self.site), found[self.site])} if self.site else sample

    def _target(self, value: Any, inputs: dict[str, Any], row: int) -> Any:
        kind = self.kinds.get(self.label)
        if classes := listed_classes(kind):
            if "input_ids" in inputs:
                raise BadInput(f"{self.where} has lists of classes beside tokens. Give one row of 0 and 1 for each.")
            return np.isin(np.arange(len(classes)), value).astype(np.int64)
        target = self._array(value, kind, row, self.label)
        if self.label in inputs and not (mask := inputs.get("attention_mask", np.ones(1))).all():
            return np.where(mask, target, IGNORED)  # tokens are their own targets, but padding is none
        return target

    def _array(self, value: Any, kind: Any, row: int, column: str) -> Any:
        if getattr(value, "mode", None) == "P":  # its pixels are places in a palette
            value = value.convert("RGB")
        while hasattr(kind, "feature"):
            kind = kind.feature
        dtype = str(getattr(kind, "dtype", ""))
        try:
            array = np.array(value, dtype) if dtype.startswith(("int", "uint", "float", "bool")) else array_of(value)
        except (TypeError, ValueError):
            array = np.array(None)
        if array.dtype == object:
            found = f"{self.where}, row {row + 1}, column {column}: it is not an image or an array of numbers"
            raise BadInput(f"{found}. Turn it into one with map() or set_transform().")
        return array


def as_table(where: str, part: Any, labels: list[str], numbered_like: Any) -> Table:
    """Class labels become their names. In the columns `labels` they become the numbers that the other split has."""
    import pyarrow as pa

    classes = {name: kind for name, kind in part.features.items() if hasattr(kind, "names")}
    tables = {name: _renumbering(where, part, numbered_like, name) for name in labels if name in classes}

    def shown(name: str, code: int | None) -> Any:
        if code is None or code < 0:
            return None
        return tables[name].get(code, code) if name in tables else classes[name].names[code]

    def batches(size: int) -> Iterator[Any]:
        for batch in part.with_format("arrow").iter(size):
            for name in classes:
                entries = [shown(name, code) for code in batch[name].to_pylist()]
                batch = batch.set_column(batch.column_names.index(name), name, pa.array(entries))
            yield batch

    table = arrow_table(where, len(part), batches)
    return replace(table, categorical=frozenset(i for i, name in enumerate(table.columns) if name in classes))


def _renumbering(where: str, part: Any, other: Any, column: str) -> dict[int, int]:
    own, common = (
        {name: number for number, name in enumerate(getattr(each.features.get(column), "names", ()))}
        for each in (part, other)
    )
    return {} if common.keys().isdisjoint(own) else renumbering(own, common, where, may_add=False)


def visible(part: Any) -> Any:
    """Without the columns that `set_format` hides."""
    if is_transformed(part) or part.format["output_all_columns"]:
        return part
    return part.select_columns([name for name in part.column_names if name in part.format["columns"]])


def listed_classes(kind: Any) -> list[str]:
    """Of a column that lists the classes that each sample has."""
    return list(getattr(getattr(kind, "feature", None), "names", []))


def name_of(kind: Any, value: Any) -> Any:
    """A class's name, or else the value itself."""
    return kind.names[value] if hasattr(kind, "names") else value


def is_transformed(part: Any) -> bool:
    """Whether `set_transform` makes its samples."""
    return bool(part.format["type"] == "custom")


def is_unlabelled(part: Any) -> bool:
    """Benchmarks keep their test labels secret, and give −1 for each."""
    classes = [name for name, kind in part.features.items() if hasattr(kind, "names")]
    return bool(len(part)) and any((np.asarray(part.with_format("arrow")[name][:]) == -1).all() for name in classes)


def is_value(kind: Any) -> bool:
    """Whether each entry of such a column is one number or one string."""
    return type(kind).__name__ in ("Value", "ClassLabel")


def is_text(kind: Any) -> bool:
    """Whether each entry of such a column is a string."""
    return is_value(kind) and "string" in kind.dtype
