"""The fields of a text table, however they are separated."""

import csv
import math
import re
from pathlib import Path
from typing import NamedTuple

from byzmesh.core import BadInput
from byzmesh.core.text import delimiters

_COMMENT = re.compile(r"(?:^\s*(?:%|//)|(?:^|(?<=\s))#(?!N/A|REF!|VALUE!|DIV/0!|NAME\?|NUM!|NULL!)).*")
_ATTRIBUTES = re.compile(r"(?<=[\s,;])\{.*\}\s*$")  # as networkx's write_edgelist ends a line
_WRAPPED = re.compile(r"^\s*\(([^()]*)\),?\s*$")  # as print writes an edge
_WEIGHT = re.compile(r"'weight': *(?:np\.\w+\()?([^,})]+)")


class Row(NamedTuple):
    """The fields of one line of the file, with that line's number."""

    line: int
    fields: list[str]
    weight: str | None = None
    """From a trailing dict of attributes."""

    def refuse(self, path: Path, why: str) -> BadInput:
        """The error to raise for this row, naming its file and its line."""
        return BadInput(f"{path}, line {self.line}: {why}")


def rows_of(text: str, path: Path) -> list[Row]:
    """Without comments and blank lines."""
    rows, lines = [], text.split("\n")
    # On a line with several, the one that the file uses most separates, and the others belong to a field.
    separators = list(delimiters(lines, ";\t,"))
    for number, line in enumerate(lines, 1):
        line, weight = _COMMENT.sub("", line), None
        line = _WRAPPED.sub(r"\1", line)
        if line.rstrip().endswith("}") and (attributes := _ATTRIBUTES.search(line[-2000:])):
            line, weight = line[: -len(attributes[0])], _WEIGHT.search(attributes[0])
        try:
            fields = [field.strip().strip("'") for field in _split(line, separators)]
        except csv.Error as error:
            why = f"this cannot be split into fields ({error}). Check its quotes."
            raise Row(number, []).refuse(path, why) from None
        while fields and not fields[-1]:
            fields.pop()
        if fields and not (number == 1 and fields[0].lower().startswith("sep=")):  # a hint that Excel writes
            rows.append(Row(number, fields, weight and weight[1]))
    used = {i for row in rows for i, field in enumerate(row.fields) if field}
    if len(used) <= max(used, default=-1):  # columns that only give space
        return [row._replace(fields=[field for i, field in enumerate(row.fields) if i in used]) for row in rows]
    return rows


def number_in(field: str) -> float | None:
    """The finite number in a field, or None. A decimal comma, `true` and `false` are understood."""
    try:
        value = float({"true": "1", "false": "0"}.get(field.lower(), field).replace(",", "."))
    except ValueError:
        return None
    return value if math.isfinite(value) and "_" not in field else None


def _split(line: str, separators: list[str]) -> list[str]:
    if line.count('"') % 2:
        raise csv.Error("a quote is not closed")
    bare = re.sub(r'"[^"]*"', "", line) if '"' in line else line
    if separator := next((each for each in separators if each in (bare.strip() if each == "\t" else bare)), None):
        fields = next(csv.reader([line], delimiter=separator, skipinitialspace=True))
        return [field for field in fields if field] if separator == "\t" else fields
    return next(csv.reader([line.strip()], delimiter=" ", skipinitialspace=True), []) if '"' in line else line.split()
