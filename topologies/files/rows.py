"""The rows of a graph's text table, without the comments, brackets and attributes that graph files add to them."""

import math
import re
from collections import defaultdict
from pathlib import Path
from typing import NamedTuple

from byzmesh.core import BadInput
from byzmesh.data.layout import rows as layout
from topologies.files.comments import skeleton, split_comments

SEPARATORS = ";\t,"
MOST_ENTRIES = 50_000
_ATTRIBUTES = re.compile(r"(?<=[\s,;])\{.*\}\s*$")  # as networkx's write_edgelist ends a line
_WRAPPED = re.compile(r"^\s*\(([^()]*)\)(?:,\s*|\s*)$")  # as print writes an edge
_WEIGHT = re.compile(r"'weight': *(?:np\.\w+\()?([^,})]+)")
_TRUTHS = {"true": "1", "false": "0"}


class Row(NamedTuple):
    """One line of the file, with that line's number."""

    line: int
    fields: list[str]
    """Its entries without the empty ones that only give space."""
    entries: list[str]
    """Every entry in its place, since a blank in a matrix is a 0."""
    separator: str
    starts_quoted: bool = False
    weight: str | None = None
    """From a trailing dict of attributes."""
    doubt: str = ""
    """A comment that may as well be the end of the last field."""

    @property
    def shown(self) -> str:
        """The row as a message quotes it."""
        return repr(self.separator.join(self.fields)[:60])

    def with_entries(self, entries: list[str]) -> "Row":
        """The same line, with these entries."""
        return self._replace(entries=entries, fields=_fields(entries, self.separator))

    def refuse(self, path: Path, why: str) -> BadInput:
        """The error to raise for this row, naming its file and its line."""
        return BadInput(f"{path}, line {self.line}: {why}")


def rows_of(text: str, path: Path) -> list[Row]:
    """The rows without comments and blank lines. A line of bare separators stays, as a row without fields."""
    lines = text.split("\n")
    usual = layout.separator_of(map(skeleton, lines), SEPARATORS) or " "
    records = defaultdict(list)
    extras = {}
    for number, (line, doubt) in enumerate(split_comments(lines, usual), 1):
        line, weight = _without_attributes(_WRAPPED.sub(r"\1", line))
        if (line.strip() or "\t" in line) and not layout.MARKUP.match(line):
            separator = _separator_in(line, usual)
            records[separator].append(_record(number, line, separator, path))
            extras[number] = (line.startswith('"'), weight, doubt)
    rows = []
    for separator, alike in records.items():
        for row in layout.rows_of(alike, separator):
            entries = [entry.strip().strip("'") for entry in row.entries]
            rows.append(Row(row.line, _fields(entries, separator), entries, separator, *extras[row.line]))
    return sorted(rows, key=lambda row: row.line)


def filled(rows: list[Row]) -> list[Row]:
    """The rows without those, and without the columns, that only give space."""
    rows = [row for row in rows if row.fields]
    if all(all(row.fields) for row in rows):
        return rows
    used = {i for row in rows for i, field in enumerate(row.fields) if field}
    return [row._replace(fields=[field for i, field in enumerate(row.fields) if i in used]) for row in rows]


def first_fields(rows: list[Row]) -> list[list[str]]:
    """The fields of as many rows as decide a layout."""
    return [row.fields for row in rows[: layout.HEAD_ROWS]]


def number_in(field: str) -> float | None:
    """The finite number in a field, or None. A decimal comma, `true` and `false` are understood."""
    try:
        value = float(_TRUTHS.get(field.lower(), field).replace(",", "."))
    except ValueError:
        return None
    return value if math.isfinite(value) and "_" not in field else None


def is_name(field: str) -> bool:
    """Whether a field is neither blank nor a number."""
    return bool(field) and number_in(field) is None


def _without_attributes(line: str) -> tuple[str, str | None]:
    """The line without the dict at its end, and the weight in that."""
    attributes = line.rstrip().endswith("}") and _ATTRIBUTES.search(line[-2000:])
    if not attributes:
        return line, None
    weight = _WEIGHT.search(attributes[0])
    return line[: -len(attributes[0])], weight[1] if weight else None


def _separator_in(line: str, usual: str) -> str:
    """The file's usual separator, or another where a line lacks it: edges are often added by hand."""
    bare = re.sub(r'"[^"]*"', "q", line) if '"' in line else line
    for separator in usual + SEPARATORS:
        if separator != " " and separator in bare.strip():
            return separator
    is_row_of_matrix = "\t" in line and (usual == "\t" or len(bare.split()) < 2)  # blank but for one entry at most
    return "\t" if is_row_of_matrix else " "


def _record(number: int, line: str, separator: str, path: Path) -> layout.Record:
    if separator == " ":
        line = line.strip() if '"' in line else " ".join(line.split())
    width = layout.width_of(line, separator)
    if width is None or line.count('"') % 2:
        raise BadInput(f"{path}, line {number}: a quote is opened here and not closed on this line. Close it.")
    if width > MOST_ENTRIES:
        raise BadInput(f"{path}, line {number}: this has {width:,} entries. Write one edge, or one row, per line.")
    return layout.Record(number, line, width)


def _fields(entries: list[str], separator: str) -> list[str]:
    if all(entries):
        return entries
    if separator == "\t":  # several tabs line columns up
        return [entry for entry in entries if entry]
    last = max((i for i, entry in enumerate(entries) if entry), default=-1)
    return entries[: last + 1]
