"""A mixing matrix as a text table: whose row and column each entry is, and what it holds."""

import re
from decimal import Decimal
from functools import lru_cache
from pathlib import Path
from typing import NamedTuple

from byzmesh.core import BadInput
from byzmesh.core.text import gist
from topologies.files.matrix_names import ON_DIAGONAL, NamedMatrix, Names, named_matrix
from topologies.files.rows import Row, filled, is_name, number_in, rows_of
from topologies.files.titles import title_of
from topologies.numbering import name_of, natural

_FRACTION = re.compile(r"(-?[0-9]{1,18}) ?/ ?([1-9][0-9]{0,17})")
_PERCENT = re.compile(r"(-?[0-9]+(?:[.,][0-9]*)?)\s?%")
_FROM_R = re.compile(r"[VX]([0-9]{1,9})")


class Entry(NamedTuple):
    """A weight above 0, and how far rounding may have moved it."""

    value: float
    error: float


class Weights(NamedTuple):
    """One agent's row, by the ids of the columns."""

    where: str
    entries: dict[int, Entry]


def read(text: str, path: Path, agents: int, names: list[str]) -> list[Weights]:
    """The rows in id order. `names` are the graph's, if it has any."""
    rows = [row.with_entries(list(map(_as_decimal, row.entries))) for row in rows_of(text, path) if row.fields]
    rows = rows[len(title_of(filled(rows))) :]
    if not rows:
        raise BadInput(f"{path} holds no weights. {shape_advice(agents)}")
    order = _names_in_comment(text, rows[0], names) or list(range(agents))
    named = _named(_without_margin(rows, agents), order, path)
    row_ids = _ids(named.rows, names, rows[0], path)
    column_ids = _ids(named.columns, names, rows[0], path)
    by_id = {n: _weights(row, n, column_ids, path) for n, row in zip(row_ids, named.body, strict=True)}
    return [by_id[n] for n in range(agents)]


def shape_advice(agents: int) -> str:
    """The fix for a matrix of the wrong size."""
    return f"The graph has {agents:,} agents, so write {agents:,} rows of {agents:,} weights."


def _as_decimal(entry: str) -> str:
    """A fraction or a percentage as a plain number. As they stand, 1/3 and 25% would pass for names."""
    if "/" in entry and (fraction := _FRACTION.fullmatch(entry)):
        return f"{int(fraction[1]) / int(fraction[2]):.17e}"
    if "%" in entry and (percent := _PERCENT.fullmatch(entry)):
        return f"{percent[1]}e-2"
    return entry


def _without_margin(rows: list[Row], agents: int) -> list[Row]:
    """Without the empty columns to the left of a table that does not start in a spreadsheet's first."""
    empty = min(next(i for i, entry in enumerate(row.entries) if entry) for row in rows)
    width = max(i + 1 for row in rows for i, entry in enumerate(row.entries) if entry)
    margin = min(empty, width - agents)
    return [row.with_entries(row.entries[margin:]) for row in rows] if margin > 0 else rows


def _names_in_comment(text: str, top: Row, names: list[str]) -> Names:
    """The agents as a comment right above the table lists them, which is how numpy.savetxt writes a header."""
    above = text.split("\n", top.line - 1)[-2].lstrip("# ") if top.line > 1 else ""
    listed = [field.strip() for field in above.split(None if top.separator == " " else top.separator)]
    return list(listed) if sorted(listed) == sorted(names) else []


def _named(rows: list[Row], order: Names, path: Path) -> NamedMatrix:
    """The size is known, so the number of rows tells whether names stand along the top. A bare matrix is in `order`."""
    agents = len(order)
    if len(rows) == agents and not _is_top(rows[0]):
        side = [name_of(row.entries[0]) for row in rows]
        are_ids = set(side) in (set(range(agents)), set(range(1, agents + 1)))
        counts = are_ids and (agents > 2 or any(rows[0].entries[2:]))
        if counts or all(is_name(row.entries[0]) for row in rows):
            return NamedMatrix(side, side, [row.with_entries(row.entries[1:]) for row in rows])
        return NamedMatrix(order, order, rows)
    named = named_matrix(rows, path) if len(rows) > 1 else None
    if named and len(named.rows) == len(named.body) == agents:
        return named
    body = named.body if named else rows
    found = f"the matrix is {len(body):,} by {max(len(row.fields) for row in body):,}"
    raise body[0].refuse(path, f"{found}. {shape_advice(agents)}")


def _is_top(row: Row) -> bool:
    """Words, or 0, 1, 2, … as pandas writes them."""
    entries = [field for field in row.fields if field]
    is_counting = list(map(name_of, entries[:3])) == [0, 1, 2]
    return is_counting or (len(entries) > 1 and all(map(is_name, entries)))


def _ids(labels: Names, names: list[str], top: Row, path: Path) -> list[int]:
    """The agents along one side, which go by the graph's names or by numbers from 0 or from 1."""
    known = {gist(name): n for n, name in enumerate(names)}
    keys = [gist(str(label)) for label in labels]
    if known.keys() == set(keys):
        return [known[key] for key in keys]
    numbers = [int(match[1]) if (match := _FROM_R.fullmatch(str(label))) else label for label in labels]
    for first in (0, 1):
        if set(numbers) == set(range(first, first + len(labels))):
            return [int(number) - first for number in numbers]
    if not names and all(isinstance(label, str) for label in labels) and labels == sorted(set(labels), key=natural):
        return list(range(len(labels)))
    known = known or {str(n): n for n in range(len(labels))}
    stray = next((label for label, key in zip(labels, keys, strict=True) if key not in known), None)
    why = "names an agent twice" if stray is None else f"names {str(stray)[:40]!r}, which is no agent of the graph"
    way = "its name in the graph or its id" if names else "its id"
    advice = f"Name each agent once, by {way}; or put a # before a title."
    raise top.refuse(path, f"the matrix that starts here {why}. {advice}")


def _weights(row: Row, n: int, columns: list[int], path: Path) -> Weights:
    entries = row.fields if len(row.fields) == len(columns) else row.entries
    if any(entries[len(columns) :]) or (row.separator == " " and len(entries) < len(columns)):
        raise row.refuse(path, f"this row has {len(row.fields):,} entries. {shape_advice(len(columns))}")
    written: dict[int, tuple[float, int]] = {}
    for m, entry in zip(columns, entries, strict=False):
        if entry in ("", "0") or (m == n and entry in ON_DIAGONAL):
            continue
        number = _weight_in(entry)
        if not number:
            raise row.refuse(path, f"{entry[:30]!r} is not a weight. Write a number from 0 to 1, such as 0.25 or 1/3.")
        if number[0]:
            written[m] = number
    # Writers drop closing zeros, so 0.5 is as exact as the row's longest entry. Else 0.5 + 0.4 would pass for 1.
    most = max((decimals for _, decimals in written.values()), default=0)
    weights = {}
    for m, (value, decimals) in written.items():
        counted = decimals if decimals > 1 else most
        weights[m] = Entry(value, 0.5 * 0.1**counted if counted > 1 else 0)
    return Weights(f"{path}, line {row.line}", weights)


@lru_cache(maxsize=256)
def _weight_in(entry: str) -> tuple[float, int] | None:
    """The number and its decimal places, unless it is negative or none."""
    value = number_in(entry)
    if value is None or value < 0 or entry.isalpha():
        return None
    return value, -int(Decimal(entry.replace(",", ".")).as_tuple().exponent) if value else 0
