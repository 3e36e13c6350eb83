"""Adjacency matrices: whole or one triangle, with zeros or blanks."""

from functools import lru_cache
from pathlib import Path

import networkx as nx

from topologies.files.direction import any_header, check_corner
from topologies.files.ends import header_of
from topologies.files.matrix_names import ON_DIAGONAL, NamedMatrix, named_matrix
from topologies.files.matrix_shape import SHAPES, is_strict_triangle, placed, size_without_names
from topologies.files.rows import Row, filled, is_name, number_in
from topologies.numbering import MOST_AGENTS, NOT_SYMMETRIC, WEIGHTS_NOTE

_number = lru_cache(maxsize=256)(number_in)


def read(rows: list[Row], path: Path, directed: bool) -> nx.Graph | None:
    """None if these rows are rather an edge list. With `directed`, row a and column b hold a → b."""
    table = filled(rows)
    width = max((len(row.fields) for row in table), default=0)
    named = None
    if not _is_mostly_blank(rows) and not (directed and _is_square_with_blanks(rows)):
        if len(table) < 2 or width < 3 or (width == 3 and len(table) > 4):
            return None
        if width == 4 and _are_indexed_edges(table, directed):
            return None
        named = named_matrix(rows, path)
        if width == 3 and _are_edges(named, table, directed):
            return None
    if named:
        if directed and table[0].line < named.body[0].line:
            check_corner(table[0], len(named.rows), path)
        graph = _graph(placed(named.body, len(named.rows), path), named, path, directed)
        _check_no_title(rows, path)
        return graph
    has_words = any(map(is_name, table[0].fields)) or sum(map(is_name, table[-1].fields)) > 1
    if has_words and not _is_square(table):
        if width > 3 and all(map(is_name, table[0].fields)) and not header_of(table):
            why = f"this has {len(table[0].fields)} names, and {len(table) - 1} rows follow."
            raise table[0].refuse(path, f"{why} {SHAPES}")
        return None  # names, or a header above edges with further columns
    _check_no_numbered_sides(table, path)
    size = size_without_names(rows, table, path)
    if size > MOST_AGENTS:
        raise table[0].refuse(path, f"this matrix has {size:,} agents. It may have {MOST_AGENTS:,}.")
    by_line = {row.line: row for row in table}
    body = [by_line.get(row.line, row) for row in rows]
    return _graph(placed(body, size, path), NamedMatrix(list(range(size)), list(range(size)), body), path, directed)


def _check_no_title(rows: list[Row], path: Path) -> None:
    """A title with as many words as there are agents would pass for their names, and renumber them."""
    top, *below = filled(rows)
    lines = [row.line for row in rows if row.line > top.line]
    is_set_off = lines[0] > top.line + 1 and lines[-1] - lines[0] == len(lines) - 1
    is_only_text = any(map(is_name, top.fields)) and not any(is_name(row.fields[0]) for row in below)
    if top.separator == " " and all(row.separator != " " for row in below if len(row.entries) > 1):
        fix = "separate the names as the entries are"
    elif is_set_off and is_only_text and top.entries[0]:
        fix = "remove the blank line below it"
    else:
        return
    raise top.refuse(path, f"these may be the agents' names. If it is a title, put a # before it. If not, {fix}.")


def _is_mostly_blank(rows: list[Row]) -> bool:
    """Ones among blanks, or a bare triangle of weights. Such a matrix may fill only a column or two."""
    if not any(len(row.entries) > 2 and "" in row.entries for row in rows if row.fields):
        return False
    if all(entry in ("", "1") for row in rows for entry in row.entries):
        return True
    has_lone_entry = any(len(row.entries) - row.entries.count("") == 1 for row in rows)
    is_numeric = not any(is_name(entry) for row in rows for entry in row.entries)
    return is_strict_triangle(rows) and has_lone_entry and is_numeric and len(rows) <= len(rows[-1].entries) + 1


def _is_square_with_blanks(rows: list[Row]) -> bool:
    """Numbers and blanks between tabs. Without its blanks, it would look like edges, or like a row of names."""
    if len(rows) < 3 or any(row.separator != "\t" or len(row.entries) != len(rows) for row in rows):
        return False
    top = set(map(_number, rows[0].fields))
    has_ids = not rows[0].entries[0] and top in (set(range(len(rows) - 1)), set(range(1, len(rows))))
    has_blanks = any("" in row.entries for row in rows[1:])
    columns = zip(*(row.entries for row in rows), strict=True)
    has_names = any(is_name(field) for row in rows for field in row.fields)
    return has_blanks and all(map(any, columns)) and not has_ids and not has_names


def _is_square(table: list[Row]) -> bool:
    """Square, and with no more words than a slip or a marked diagonal would give."""
    words = sum(is_name(field) and field not in ON_DIAGONAL for row in table for field in row.fields)
    return words < 3 and len(table) == max(len(row.fields) for row in table)


def _are_indexed_edges(table: list[Row], directed: bool) -> bool:
    """Three edges with an index and a weight have the shape of a matrix with names."""
    values = [[_number(field or "0") for field in row.fields[1:]] for row in table[1:]]
    header = any_header(table) if directed else header_of(table)
    if not header or _is_symmetric(values) or _is_upper(values):
        return False
    follow_index = header.ends == (1, 2) or (directed and header.ends == (2, 1))
    if not follow_index or (directed and _lacks_ids(values)):
        return False
    return all(len(row) == 3 and row[2] and not any((end or 0) % 1 for end in row[:2]) for row in values)


def _are_edges(named: NamedMatrix | None, table: list[Row], directed: bool) -> bool:
    """Three columns may be a small matrix, or a few edges with weights or with an index."""
    body = [row for row in (named.body if named else table) if row.fields]
    values = [[_number(field or "0") for field in row.fields] for row in body]
    entries = {value for row in values for value in row}
    if named and len(named.rows) == 2:  # pandas' index and its columns 0 and 1 look like a matrix's names
        if any(isinstance(name, str) for name in named.rows):
            return None in entries
        is_path = values == [[0, 1], [1, 2]]
        return None in entries or is_path or not _is_symmetric(values)
    if len(body) > 3 or any(is_name(field) and field not in ON_DIAGONAL for row in body for field in row.fields):
        return True
    if directed and _lacks_ids(values):
        return False
    if _is_symmetric(values):
        return None in entries and not all(row[i] is None for i, row in enumerate(values))
    if len(body) < 3 and not named:
        return all(len(row.fields) > 1 and all(row.fields[:2]) for row in body)
    if all(len(row) == 3 and row[2] and row[0] != row[1] for row in values) and all(all(row.fields) for row in body):
        return not named or not all(map(is_name, table[0].fields)) or max(value or 0 for value in entries) > 1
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


def _graph(body: list[tuple[int, Row]], named: NamedMatrix, path: Path, directed: bool) -> nx.Graph:
    names = named.rows
    index = {name: i for i, name in enumerate(names)}
    columns = [index[name] for name in named.columns]
    leads_to = [set[int]() for _ in names]
    weighted = False
    for i, (start, row) in enumerate(body):
        for j, entry in enumerate(row.entries, start):
            if entry in ("", "0") or (entry in ON_DIAGONAL and columns[j] == i):
                continue
            value = _number(entry)
            if value is None or value < 0:
                why = f"{entry[:20]!r} is no entry of an adjacency matrix."
                raise row.refuse(path, f"{why} Write 0 or a number above it.")
            if value:
                leads_to[i].add(columns[j])
                weighted |= value != 1
    if not directed:
        _check_both_ways(leads_to, body, named, path)
    graph = nx.empty_graph(names, nx.DiGraph if directed else nx.Graph)
    graph.add_edges_from((names[i], names[j]) for i, ends in enumerate(leads_to) for j in sorted(ends))
    graph.graph["byzmesh notes"] = [WEIGHTS_NOTE] if weighted else []
    return graph


def _check_both_ways(leads_to: list[set[int]], body: list[tuple[int, Row]], named: NamedMatrix, path: Path) -> None:
    is_upper = all(min(ends, default=i) >= i for i, ends in enumerate(leads_to))
    is_lower = all(max(ends, default=i) <= i for i, ends in enumerate(leads_to))
    if is_upper or is_lower:
        if named.rows == named.columns:
            _check_no_holes(body, is_upper, path)
        return
    for i, ends in enumerate(leads_to):
        if lone := [j for j in ends if i not in leads_to[j]]:
            why = f"{named.rows[i]} leads to {named.rows[min(lone)]}, but not back."
            raise body[i][1].refuse(path, f"{why} {NOT_SYMMETRIC}")


def _check_no_holes(body: list[tuple[int, Row]], is_upper: bool, path: Path) -> None:
    """Where a triangle has its zeros written, a blank is a missing entry, and no mirror image would show it."""
    size = max(start + len(row.fields) for start, row in body)
    halves = [
        (row, row.entries[max(0, i + 1 - start) : size - start] if is_upper else row.entries[:i])
        for i, (start, row) in enumerate(body)
    ]
    if any("0" in half for _, half in halves):
        for row, half in halves:
            if "" in half:
                raise row.refuse(path, "this row has a blank where others have 0 or 1. Fill it in.")
