"""The place of each entry of a matrix whose rows are short, or have blanks for zeros."""

from pathlib import Path

from topologies.files.rows import Row, number_in

SHAPES = (
    "An adjacency matrix must be square, and an edge list with further columns needs a header such as "
    "`source,target,weight`."
)
_UNCLEAR = "Write the whole square with its zeros, or name the agents along the top and the side."


def placed(rows: list[Row], size: int, path: Path) -> list[tuple[int, Row]]:
    """The rows of a matrix of known size, each with the column in which its entries start."""
    table = [row for row in rows if row.fields]
    lengths = [len(row.entries) for row in table]
    if _is_full(table, size):
        return [(0, row._replace(entries=row.fields)) for row in table]
    if lengths in (_falling(size), _falling(size - 1)) and rows[0].fields:
        return [(size - len(row.entries), row) for row in table]
    if lengths[::-1] == _falling(size):
        return [(0, row) for row in table]
    if lengths[::-1] == _falling(size - 1) and rows[-1].fields:  # the first agent has no row
        return [(0, row) for row in [table[0]._replace(entries=[]), *table]]
    rows = rows[:size] + [row for row in rows[size:] if row.fields]
    has_blanks = any("" in row.entries[:size] for row in table)
    for row in table:
        is_short = len(row.entries) < size and (row.separator == " " or not has_blanks)
        if is_short or any(row.entries[size:]) or len(rows) > size or (len(rows) < size and not has_blanks):
            raise row.refuse(path, f"this row has {len(row.fields)} entries, and there are {len(rows)} rows. {SHAPES}")
    return [(0, row) for row in rows]


def size_without_names(rows: list[Row], table: list[Row], path: Path) -> int:
    """The number of agents. A triangle must show where its diagonal is, since that changes the number."""
    lengths = [len(row.entries) for row in table]
    is_block = all(entry in ("", "1") for row in table for entry in row.entries) and is_strict_triangle(rows)
    if _is_full(table, len(table)) and not is_block:  # the triangle of a complete bipartite graph is a block of ones
        return len(table)
    if _falling(len(table)) in (lengths, lengths[::-1]):
        corner = 0 if lengths[0] > 1 else -1
        if unclear := [row for row in table if number_in(row.entries[corner]) not in (0, None)]:
            raise unclear[0].refuse(path, f"this triangle may or may not include its diagonal. {_UNCLEAR}")
        return len(table)
    width = max(lengths)
    if not any("" in row.entries[: width - 1] for row in table):
        return len(table)
    places = [(i, j) for i, row in enumerate(rows) for j, entry in enumerate(row.entries) if entry]
    size = max(map(max, places)) + 1
    if all(i <= j for i, j in places) or all(i >= j for i, j in places):
        # A spreadsheet leaves out the empty last column of a lower triangle.
        fits = size == width or (size == width + 1 and rows[0].line == 1)
        if not fits or any(i == j and number_in(rows[i].entries[j]) not in (0, None) for i, j in places):
            raise table[0].refuse(path, f"this triangle may or may not include its diagonal. {_UNCLEAR}")
    elif size > width:
        return len(table)
    return size


def is_strict_triangle(rows: list[Row]) -> bool:
    """Whether the diagonal and one side of it are blank."""
    is_upper = all(not any(row.entries[: i + 1]) for i, row in enumerate(rows))
    return is_upper or all(not any(row.entries[i:]) for i, row in enumerate(rows))


def _is_full(table: list[Row], size: int) -> bool:
    return len(table) == size and all(len(row.fields) == size and all(row.fields) for row in table)


def _falling(size: int) -> list[int]:
    return list(range(size, 0, -1))
