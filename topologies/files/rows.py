"""The fields of a text table, however they are separated."""

from __future__ import annotations

import csv
import math
import re
from pathlib import Path
from typing import NamedTuple

from topologies import GraphError

_COMMENT = re.compile(r"(?:^\s*(?:%|//)|(?:^|(?<=\s))#(?!N/A|REF!|VALUE!|DIV/0!|NAME\?|NUM!|NULL!)).*")
_ATTRIBUTES = re.compile(r"(?<=[\s,;])\{.*\}\s*$")  # as networkx's write_edgelist ends a line
_WEIGHT = re.compile(r"'weight': *(?:np\.\w+\()?([^,})]+)")


class Row(NamedTuple):
    line: int
    fields: list[str]
    weight: str | None = None
    """From a trailing dict of attributes."""

    def refuse(self, path: Path, why: str) -> GraphError:
        return GraphError(f"{path}, line {self.line}: {why}")


def rows_of(text: str, path: Path) -> list[Row]:
    """Without comments and blank lines."""
    rows = []
    for number, line in enumerate(text.split("\n"), 1):
        line, weight = _COMMENT.sub("", line), None
        if line.rstrip().endswith("}") and (attributes := _ATTRIBUTES.search(line[-2000:])):
            line, weight = line[: -len(attributes[0])], _WEIGHT.search(attributes[0])
        try:
            fields = [field.strip().strip("'") for field in _split(line)]
        except csv.Error as error:
            raise Row(number, []).refuse(
                path, f"this cannot be split into fields ({error}). Check its quotes."
            ) from None
        while fields and not fields[-1]:
            fields.pop()
        if fields and not (number == 1 and fields[0].lower().startswith("sep=")):  # a hint that Excel writes
            rows.append(Row(number, fields, weight and weight[1]))
    return rows


def number_in(field: str) -> float | None:
    try:
        value = float({"true": "1", "false": "0"}.get(field.lower(), field).replace(",", "."))
    except ValueError:
        return None
    return value if math.isfinite(value) and "_" not in field else None


def _split(line: str) -> list[str]:
    bare = re.sub(r'"[^"]*"', "", line) if '"' in line else line
    if separator := next((each for each in ";\t," if each in (bare.strip() if each == "\t" else bare)), None):
        fields = next(csv.reader([line], delimiter=separator, skipinitialspace=True))
        return [field for field in fields if field] if separator == "\t" else fields
    return next(csv.reader([line.strip()], delimiter=" ", skipinitialspace=True), []) if '"' in line else line.split()
