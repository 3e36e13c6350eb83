"""The names along the top and the side of an adjacency matrix."""

from pathlib import Path
from typing import NamedTuple

from byzmesh.core.text import gist
from topologies.files.rows import Row, filled, is_name, number_in
from topologies.numbering import name_of

Names = list[int | str]
ON_DIAGONAL = ("-", "–", "—", "x", "X")


class NamedMatrix(NamedTuple):
    """A matrix's names, and its rows without them."""

    rows: Names
    columns: Names
    body: list[Row]


def named_matrix(rows: list[Row], path: Path) -> NamedMatrix | None:
    """None if the matrix has no names, or if these rows are no matrix."""
    rows = _without_last_words(rows)
    top, *below = filled(rows)
    names = [field for field in top.fields if field]
    side = [next(filter(None, row.entries)) for row in below]
    if len(names) - len(side) in (0, 1) and _has_side(top, names, side, below):
        columns = list(map(name_of, names[-len(side) :]))
        margin = _first_filled(below[0])
        body = [row._replace(fields=row.fields[1:], entries=row.entries[margin + 1 :]) for row in below]
        return _matched(list(map(name_of, side)), columns, top, body, path)
    _check_same_count(top, names, side, below, path)
    columns = list(map(name_of, names))
    if len(set(columns)) == len(columns) == len(top.fields) and _is_top(top, below, rows):
        margin = _first_filled(top)
        body = [row._replace(entries=row.entries[margin:]) for row in rows if row.line > top.line]
        by_line = {row.line: row.fields for row in below}
        return NamedMatrix(columns, columns, [row._replace(fields=by_line.get(row.line, [])) for row in body])
    return _named_down_the_side([top, *below])


def _named_down_the_side(table: list[Row]) -> NamedMatrix | None:
    if not all(len(row.fields) == len(table) + 1 and is_name(row.fields[0]) for row in table):
        return None
    names = [name_of(row.fields[0]) for row in table]
    if len(set(names)) < len(names) or any(map(is_name, table[0].fields[1:])):
        return None
    return NamedMatrix(names, names, [row.with_entries(row.fields[1:]) for row in table])


def _without_last_words(rows: list[Row]) -> list[Row]:
    """A last column of words holds the names, which move to the front, or remarks, which are dropped."""
    table = [row for row in rows if row.fields]
    width = len(table[0].entries)
    if width < 4 or any(len(row.entries) != width for row in table):
        return rows
    last = [row.entries[-1] for row in table[1:]]
    if set(last) <= {"", *ON_DIAGONAL} or not all(is_name(entry) for entry in last if entry):
        return rows
    are_names = set(last) == set(table[0].entries[:-1])
    if not are_names and len(table) not in (width, width - 1):
        return rows
    if are_names:
        return [row.with_entries(row.entries[-1:] + row.entries[:-1]) for row in rows]
    return [row.with_entries(row.entries[:-1]) for row in rows]


def _check_same_count(top: Row, names: list[str], side: list[str], below: list[Row], path: Path) -> None:
    """Where most names are on both sides, this is a matrix with a row too many or too few."""
    on_top = set(names)
    on_side = set(side)
    if sum(map(is_name, on_top & on_side)) < max(3, len(side) / 2):
        return
    advice = "Give the rows and the columns the same names."
    for name, row in zip(side, below, strict=True):
        if name not in on_top:
            raise row.refuse(path, f"the matrix has {name[:40]!r} down its side, but not along its top. {advice}")
    sizes = f"{len(names)} names along its top, but {len(side)} down its side"
    raise top.refuse(path, f"the matrix has {sizes}. {advice}")


def _first_filled(row: Row) -> int:
    return next(i for i, entry in enumerate(row.entries) if entry)


def _has_side(top: Row, names: list[str], side: list[str], below: list[Row]) -> bool:
    if len({_first_filled(row) for row in below if row.separator != "\t"}) > 1:
        return False
    has_corner = len(names) > len(side)
    # A bare symmetric matrix also has its first row down its side, but its corner is a number.
    if has_corner and number_in(names[0]) is not None and not all(map(is_name, names[1:])):
        return False
    if all(map(is_name, side)):
        return True
    if len(set(side)) < len(side) or len(set(names)) < len(names):
        return False
    if not has_corner and all(number_in(name) for name in side) and any((number_in(name) or 0) % 1 for name in side):
        return False
    is_wider = max(len(row.fields) for row in below) > len(side)
    repeats_top = has_corner and set(side) == set(names[1:])
    has_blank_corner = not top.fields[0] or (not top.entries[0] and top.separator == "\t")
    return is_wider or repeats_top or has_blank_corner


def _is_top(top: Row, below: list[Row], rows: list[Row]) -> bool:
    if len(top.fields) == len(below) == max(len(row.fields) for row in below):
        return True
    # Blanks hide whole rows and columns of a triangle, so only words, or 0, 1, 2, … are taken for names there.
    is_named = all(map(is_name, top.fields)) or _is_counting(list(map(name_of, top.fields)))
    has_blanks = any(len(row.fields) < len(top.fields) or "" in row.fields for row in below)
    height = sum(row.line > top.line for row in rows)
    return is_named and has_blanks and len(below) <= len(top.fields) <= height + 1


def _folded(name: int | str) -> str:
    return gist(str(name)).casefold()


def _is_counting(names: Names) -> bool:
    return names in (list(range(len(names))), list(range(1, len(names) + 1)))


def _matched(side: Names, top: Names, top_row: Row, body: list[Row], path: Path) -> NamedMatrix | None:
    """The two lists must name the same agents, unless one only counts, as pandas and R do by default."""
    firsts = [row.fields[0] for row in body if row.fields]
    if 2 * sum(is_name(field) and field not in ON_DIAGONAL for field in firsts) > len(body):
        return None  # an edge list with further columns
    if set(side) == set(top) and len(set(side)) == len(side):
        return NamedMatrix(side, top, body)
    by_gist = {_folded(name): name for name in side}
    if len(by_gist) == len(side) and by_gist.keys() == {_folded(name) for name in top}:
        return NamedMatrix(side, [by_gist[_folded(name)] for name in top], body)
    if len(side) == 2:
        return None
    for names, row_of in ((side, body), (top, [top_row] * len(top))):
        seen = set[int | str]()
        for name, row in zip(names, row_of, strict=True):
            if name in seen:
                raise row.refuse(path, f"the matrix names {name!r} twice. Give each agent one name of its own.")
            seen.add(name)
    if _is_counting(side) and all(isinstance(name, str) for name in top):
        return NamedMatrix(top, top, body)
    is_default = _is_counting(top) or top == [f"V{n + 1}" for n in range(len(top))]
    if is_default and all(isinstance(name, str) for name in side):
        return NamedMatrix(side, side, body)
    if top == [f"X{name}" for name in side]:  # R puts an X before a number
        return NamedMatrix(side, side, body)
    on_top = set(top)
    on_side = set(side)
    name, row = next((name, row) for name, row in zip(side, body, strict=True) if name not in on_top)
    other = next(name for name in top if name not in on_side)
    why = f"the matrix has {name!r} down its side, but {other!r} along its top, on line {top_row.line}."
    raise row.refuse(path, f"{why} Give the rows and the columns the same names.")
