"""Edge lists. networkx's own reader silently misreads commas and headers."""

import re
from pathlib import Path

import networkx as nx

from byzmesh.core import BadInput
from byzmesh.core.text import gist
from topologies.files.direction import check_one_way, directed_header
from topologies.files.headers import Header, has_weights, header_at, header_of, mostly_numbers, sounds_like_header
from topologies.files.pandas_header import header_or_edge
from topologies.files.rows import Row, number_in
from topologies.numbering import name_of

_MISSING = re.compile(r"|#+|#n/a|#[a-z/0]+[!?]|n/a|na|nan|null|none", re.IGNORECASE)
_FORM = "Write one edge per line as two ids or two names, such as `0 1`."
_NO_EDGE = "If it is a header or a title, put a # before it."
Edge = tuple[int | str, int | str]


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
    if not header and is_headed is None and not (directed and _is_ring(body)):
        _check_no_counts(body, path)
    columns = header or Header((0, 1), 2, 3 if has_weights(body) else 2)
    graph, numeric = nx.DiGraph() if directed else nx.Graph(), mostly_numbers(body, columns.ends)
    edges = [_ends(row, columns, numeric, row is rows[0], path) for row in body]
    for row, (a, b) in zip(body, edges, strict=True):
        graph.add_edge(a, b, weight=_weight(row, columns, path))
    if nx.number_of_selfloops(graph) == graph.number_of_edges():
        raise body[0].refuse(path, f"this joins an agent to itself, and no line joins two agents. {_FORM}")
    joined = nx.Graph(edges) if directed else graph  # what looks stray does not depend on the direction
    if not numeric and len({gist(str(name)) for name in graph}) == len(graph):  # else two spellings are the cause
        _check_no_strays(joined, body, edges, path)
    is_plain = header or is_headed is not None
    graph.graph["byzmesh notes"] = []
    graph.graph["byzmesh doubts"] = [] if is_plain else _doubts_about_first_line(body, edges, path)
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


def _is_ring(rows: list[Row]) -> bool:
    """Whether each agent sends once and receives once, so that the first line is needed as an edge."""
    senders, receivers = {row.fields[0] for row in rows}, {end for row in rows for end in row.fields[1:2]}
    return senders == receivers and len(senders) == len(rows)


def _check_no_counts(rows: list[Row], path: Path) -> None:
    later_agents = {end for row in rows[1:] for end in row.fields[:2]}
    if len(rows) > 3 and rows[0].fields == [str(len(later_agents)), str(len(rows) - 1)]:
        advice = "Remove it; or if it is an edge, move it down."
        raise rows[0].refuse(path, f"this looks like the counts of agents and edges. {advice}")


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
            advice += f" {_NO_EDGE}"
        raise row.refuse(path, f"{row.shown} is not an edge. {advice}")
    return a, b


def _weight(row: Row, columns: Header, path: Path) -> float:
    in_column = row.fields[columns.weight] if columns.weight is not None and columns.weight < len(row.fields) else "1"
    text = row.weight or in_column
    if (weight := number_in(text)) is None or weight <= 0:
        raise row.refuse(path, f"this edge has the weight {text[:20]!r}. Make it positive, or remove the line.")
    return weight


def _check_no_strays(graph: nx.Graph, rows: list[Row], edges: list[Edge], path: Path) -> None:
    """Two names that are joined to nothing else are most often not agents at all."""
    for row, (a, b) in zip(rows, edges, strict=True):
        if len(graph) > 2 and len(graph[a]) == len(graph[b]) == 1:
            why = f"no other line joins {row.shown} to the rest, so the graph is not connected."
            raise row.refuse(path, f"{why} {_NO_EDGE} If it is an edge, add one that leads to it.")


def _doubts_about_first_line(rows: list[Row], edges: list[Edge], path: Path) -> list[str]:
    """A header or a title that names one real agent would add another, and leave the graph connected."""
    first = rows[0]
    doubt = f"{path}, line {first.line}: {first.shown} may be an edge, a header or a title. {header_or_edge(path)}"
    if len(rows) < 3:
        return [doubt] if len(rows) == 1 and sounds_like_header(first) else []
    later_names = {end for edge in edges[1:] for end in edge}
    has_new_name = any(isinstance(end, str) and end not in later_names for end in edges[0])
    if has_new_name and first.separator == " " and all(row.separator != " " for row in rows[1:]):
        raise first.refuse(path, f"{first.shown} is not separated as the other lines are. {_NO_EDGE}")
    is_set_off = rows[1].line > first.line + 1 and rows[2].line == rows[1].line + 1
    return [doubt] if has_new_name and is_set_off else []
