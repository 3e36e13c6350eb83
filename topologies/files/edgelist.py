"""Edge lists. networkx's own parser silently misreads commas and headers."""

import re
from pathlib import Path

import networkx as nx

from byzmesh.core import BadInput
from byzmesh.core.text import gist
from topologies.files.direction import check_one_way, directed_header
from topologies.files.ends import Header, has_weights, header_at, header_of, mostly_numbers
from topologies.files.first_line import NO_EDGE, Edge, check_no_counts, check_no_title
from topologies.files.rows import Row, number_in
from topologies.numbering import name_of

_MISSING = re.compile(r"|#+|#n/a|#[a-z/0]+[!?]|n/a|na|nan|null|none", re.IGNORECASE)
_FORM = "Write one edge per line as two ids or two names, such as `0 1`."


def read(rows: list[Row], path: Path, directed: bool, is_headed: bool | None) -> nx.Graph:
    """The graph with an edge per row. Its nodes keep the names that the file gives them."""
    header = _header(rows, path, directed, is_headed)
    # Files that were joined end to end repeat their header.
    body = [row for row in rows if row.fields != rows[0].fields] if header else rows
    if is_headed and mostly_numbers(rows[:1], (0, 1)):  # below pandas' 0,1, the same line is an edge
        body = rows[1:]
    if not body:
        raise BadInput(f"{path} holds no edges. {_FORM}")
    if directed:
        check_one_way(body, header, path)
    is_guessed = not header and is_headed is None
    if is_guessed:
        check_no_counts(body, path, directed)
    columns = header or Header((0, 1), 2, 3 if has_weights(body) else 2)
    graph = nx.DiGraph() if directed else nx.Graph()
    numeric = mostly_numbers(body, columns.ends)
    edges = [_ends(row, columns, numeric, row is rows[0], path) for row in body]
    for row, (a, b) in zip(body, edges, strict=True):
        graph.add_edge(a, b, weight=_weight(row, columns, path))
    if nx.number_of_selfloops(graph) == graph.number_of_edges():
        raise body[0].refuse(path, f"this joins an agent to itself, and no line joins two agents. {_FORM}")
    joined = nx.Graph(edges) if directed else graph  # what looks stray does not depend on the direction
    if not numeric and len({gist(str(name)) for name in graph}) == len(graph):  # else two spellings are the cause
        _check_no_strays(joined, body, edges, path)
    if is_guessed:
        check_no_title(body, edges, path)
    return graph


def _header(rows: list[Row], path: Path, directed: bool, is_headed: bool | None) -> Header | None:
    if is_headed is False:
        return None
    header = directed_header(rows, path) if directed else header_of(rows)
    if header or not is_headed or not rows:
        return header
    if len(rows[0].fields) < 2:
        raise rows[0].refuse(path, f"{rows[0].shown} does not name two columns. Leave header= out.")
    return header_at(rows, (0, 1))


def _ends(row: Row, columns: Header, numeric: bool, is_first: bool, path: Path) -> Edge:
    if row.doubt and len(row.fields) - 1 <= max(columns.ends):
        advice = 'If it is part of a name, put the name in quotes ("). If not, move it to a line of its own.'
        raise row.refuse(path, f"{row.doubt[:40]!r} may be a comment, or the end of {row.fields[-1][:40]!r}. {advice}")
    whole = max(columns.ends) < len(row.fields) <= columns.width
    a, b = (name_of(row.fields[i]) if whole else "" for i in columns.ends)
    if any(isinstance(end, str) and (numeric or _MISSING.fullmatch(end)) for end in (a, b)):
        advice = _FORM
        if len(row.fields) > columns.width:
            advice += " Name further columns in a header, such as `source target weight`."
        if len(row.fields) != 2 and row.separator == " ":
            advice += ' Put a name with a space or a # in quotes (").'
        if is_first:
            advice += f" {NO_EDGE}"
        raise row.refuse(path, f"{row.shown} is not an edge. {advice}")
    return a, b


def _weight(row: Row, columns: Header, path: Path) -> float:
    text = "1"
    if row.weight:
        text = row.weight
    elif columns.weight is not None and columns.weight < len(row.fields):
        text = row.fields[columns.weight]
    weight = number_in(text)
    if weight is None or weight <= 0:
        raise row.refuse(path, f"this edge has the weight {text[:20]!r}. Make it positive, or remove the line.")
    return weight


def _check_no_strays(graph: nx.Graph, rows: list[Row], edges: list[Edge], path: Path) -> None:
    """Two names that are joined to nothing else are most often not agents at all."""
    for row, (a, b) in zip(rows, edges, strict=True):
        if len(graph) > 2 and len(graph[a]) == len(graph[b]) == 1:
            why = f"no other line joins {row.shown} to the rest, so the graph is not connected."
            raise row.refuse(path, f"{why} {NO_EDGE} If it is an edge, add one that leads to it.")
