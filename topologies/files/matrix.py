"""Adjacency matrices: whole or one triangle, with zeros or blanks."""

from functools import lru_cache
from pathlib import Path

import networkx as nx

from topologies.files.direction import any_header, check_corner
from topologies.files.grid import SHAPES, is_strict_triangle, placed, size_without_names
from topologies.files.headers import header_of
from topologies.files.rows import Row, filled, is_word, number_in
from topologies.files.sides import ON_DIAGONAL, Sides, sides_of
from topologies.numbering import MOST_AGENTS, NOT_SYMMETRIC, WEIGHTS_NOTE

_number = lru_cache(maxsize=256)(number_in)


def read(rows: list[Row], path: Path, directed: bool) -> nx.Graph | None:
    """None if these rows are rather an edge list. With `directed`, row a and column b hold a → b."""
    table = filled(rows)
    width = max((len(row.fields) for row in table), default=0)
    sides = None
    if not _is_mostly_blank(rows) and not (directed and _is_square_with_gaps(rows)):
        if len(table) < 2 or width < 3 or (width == 3 and len(table) > 4):
            return None
        if width == 4 and _are_indexed_edges(table, directed):
            return None
        sides = sides_of(rows, path)
        if width == 3 and _are_edges(sides, table, directed):
            return None
    if sides:
        if directed and table[0].line < sides.body[0].line:
            check_corner(table[0], len(sides.rows), path)
        graph = _graph(placed(sides.body, len(sides.rows), path), sides, path, directed)
        if table[0].separator == " " and all(row.separator != " " for row in table[1:]):
            advice = "If it is a title, put a # before it. If not, separate the names as the entries are."
            graph.graph["byzmesh doubts"] = [f"{path}, line {table[0].line}: these may be the agents' names. {advice}"]
        return graph
    has_words = any(map(is_word, table[0].fields)) or sum(map(is_word, table[-1].fields)) > 1
    if has_words and not _is_square(table):
        if width > 3 and all(map(is_word, table[0].fields)) and not header_of(table):
            why = f"this has {len(table[0].fields)} names, and {len(table) - 1} rows follow."
            raise table[0].refuse(path, f"{why} {SHAPES}")
        return None  # names, or a header above edges with further columns
    _check_no_numbered_sides(table, path)
    size = size_without_names(rows, table, path)
    if size > MOST_AGENTS:
        raise table[0].refuse(path, f"this matrix has {size:,} agents. It may have {MOST_AGENTS:,}.")
    by_line = {row.line: row for row in table}
    body = [by_line.get(row.line, row) for row in rows]
    return _graph(placed(body, size, path), Sides(list(range(size)), list(range(size)), body), path, directed)


def _is_mostly_blank(rows: list[Row]) -> bool:
    """Ones among blanks, or a bare triangle of weights. Such a matrix may fill only a column or two."""
    if not any(len(row.cells) > 2 and "" in row.cells for row in rows if row.fields):
        return False
    if all(cell in ("", "1") for row in rows for cell in row.cells):
        return True
    has_lone_entry = any(len(row.cells) - row.cells.count("") == 1 for row in rows)
    is_numeric = not any(is_word(cell) for row in rows for cell in row.cells)
    return is_strict_triangle(rows) and has_lone_entry and is_numeric and len(rows) <= len(rows[-1].cells) + 1


def _is_square_with_gaps(rows: list[Row]) -> bool:
    """Numbers and blanks between tabs. Without its blanks, it would look like edges, or like a row of names."""
    if len(rows) < 3 or any(row.separator != "\t" or len(row.cells) != len(rows) for row in rows):
        return False
    top = set(map(_number, rows[0].fields))
    has_ids = not rows[0].cells[0] and top in (set(range(len(rows) - 1)), set(range(1, len(rows))))
    has_gaps = any("" in row.cells for row in rows[1:]) and all(
        map(any, zip(*(row.cells for row in rows), strict=True))
    )
    return has_gaps and not has_ids and not any(is_word(field) for row in rows for field in row.fields)


def _is_square(table: list[Row]) -> bool:
    """Square, and with no more words than a slip or a marked diagonal would give."""
    words = sum(is_word(field) and field not in ON_DIAGONAL for row in table for field in row.fields)
    return words < 3 and len(table) == max(len(row.fields) for row in table)


def _are_indexed_edges(table: list[Row], directed: bool) -> bool:
    """Three edges with an index and a weight have the shape of a matrix with names."""
    values = [[_number(field or "0") for field in row.fields[1:]] for row in table[1:]]
    header = any_header(table) if directed else header_of(table)
    if not header or _is_symmetric(values) or _is_upper(values):
        return False
    if header.ends not in ([(1, 2), (2, 1)] if directed else [(1, 2)]) or (directed and _lacks_ids(values)):
        return False
    return all(len(row) == 3 and row[2] and not any((end or 0) % 1 for end in row[:2]) for row in values)


def _are_edges(sides: Sides | None, table: list[Row], directed: bool) -> bool:
    """Three columns may be a small matrix, or a few edges with weights or with an index."""
    body = [row for row in (sides.body if sides else table) if row.fields]
    values = [[_number(field or "0") for field in row.fields] for row in body]
    entries = {value for row in values for value in row}
    if sides and len(sides.rows) == 2:  # pandas' index and its columns 0 and 1 look like a matrix's names
        if any(isinstance(name, str) for name in sides.rows):
            return None in entries
        is_path = values == [[0, 1], [1, 2]]
        return None in entries or is_path or not _is_symmetric(values)
    if len(body) > 3 or any(is_word(field) and field not in ON_DIAGONAL for row in body for field in row.fields):
        return True
    if directed and _lacks_ids(values):
        return False
    if _is_symmetric(values):
        return None in entries and not all(row[i] is None for i, row in enumerate(values))
    if len(body) < 3 and not sides:
        return all(len(row.fields) > 1 and all(row.fields[:2]) for row in body)
    if all(len(row) == 3 and row[2] and row[0] != row[1] for row in values) and all(all(row.fields) for row in body):
        return not sides or not all(map(is_word, table[0].fields)) or max(value or 0 for value in entries) > 1
    has_zero_diagonal = all(not row[i] for i, row in enumerate(values) if i < len(row))
    has_ids = any((value or 0) > 1 for row in values for value in row[:2])
    return has_ids and not has_zero_diagonal and not _is_upper(values)


def _lacks_ids(values: list[list[float | None]]) -> bool:
    """Three edges need a third agent, and whole numbers for their ends."""
    ends = [end for row in values for end in row[:2] if end is not None]
    return len(values) == 3 and len(ends) == 6 and (max(ends) <= 1 or any(end % 1 for end in ends))


def _is_upper(values: list[list[float | None]]) -> bool:
    """An upper triangle with one value all along its diagonal."""
    diagonal = {row[i] for i, row in enumerate(values) if i < len(row)}
    return len(diagonal) == 1 and all(value == 0 for i, row in enumerate(values) for value in row[:i])


def _is_symmetric(values: list[list[float | None]]) -> bool:
    is_square = all(len(row) == len(values) for row in values)
    return is_square and values == [list(column) for column in zip(*values, strict=True)]


def _check_no_numbered_sides(table: list[Row], path: Path) -> None:
    counting = [str(n) for n in range(len(table))]
    is_numbered = len(table) > 3 and table[0].fields == counting == [row.fields[0] for row in table]
    if is_numbered and {field for row in table[1:] for field in row.fields[1:]} - {"", "0"} == {"1"}:
        advice = "If they are ids, leave the corner empty. If they are weights, write 1 for each."
        raise table[0].refuse(path, f"the first row and column may be ids or entries. {advice}")


def _graph(body: list[tuple[int, Row]], sides: Sides, path: Path, directed: bool) -> nx.Graph:
    names = sides.rows
    index = {name: i for i, name in enumerate(names)}
    columns = [index[name] for name in sides.columns]
    leads_to, weighted = [set[int]() for _ in names], False
    for i, (start, row) in enumerate(body):
        for j, cell in enumerate(row.cells, start):
            if cell in ("", "0") or (cell in ON_DIAGONAL and columns[j] == i):
                continue
            if (value := _number(cell)) is None or value < 0:
                raise row.refuse(
                    path, f"{cell[:20]!r} is no entry of an adjacency matrix. Write 0 or a number above it."
                )
            if value:
                leads_to[i].add(columns[j])
                weighted |= value != 1
    if not directed:
        _check_both_ways(leads_to, body, sides, path)
    graph = nx.empty_graph(names, nx.DiGraph if directed else nx.Graph)
    graph.add_edges_from((names[i], names[j]) for i, ends in enumerate(leads_to) for j in sorted(ends))
    graph.graph["byzmesh notes"] = [WEIGHTS_NOTE] if weighted else []
    return graph


def _check_both_ways(leads_to: list[set[int]], body: list[tuple[int, Row]], sides: Sides, path: Path) -> None:
    is_upper = all(min(ends, default=i) >= i for i, ends in enumerate(leads_to))
    is_lower = all(max(ends, default=i) <= i for i, ends in enumerate(leads_to))
    if is_upper or is_lower:
        if sides.rows == sides.columns:
            _check_no_holes(body, is_upper, path)
        return
    for i, ends in enumerate(leads_to):
        if lone := [j for j in ends if i not in leads_to[j]]:
            why = f"{sides.rows[i]} leads to {sides.rows[min(lone)]}, but not back."
            raise body[i][1].refuse(path, f"{why} {NOT_SYMMETRIC}")


def _check_no_holes(body: list[tuple[int, Row]], is_upper: bool, path: Path) -> None:
    """Where a triangle has its zeros written, a blank is a missing entry, and no mirror image would show it."""
    size = max(start + len(row.fields) for start, row in body)
    halves = [
        (row, row.cells[max(0, i + 1 - start) : size - start] if is_upper else row.cells[:i])
        for i, (start, row) in enumerate(body)
    ]
    if any("0" in half for _, half in halves):
        for row, half in halves:
            if "" in half:
                raise row.refuse(path, "this row has a blank where others have 0 or 1. Fill it in.")
