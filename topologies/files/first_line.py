"""The first line of an edge list without a plain header, which may be an edge or something else."""

from pathlib import Path

import networkx as nx

from byzmesh.data.layout.header import are_column_numbers
from topologies.files.ends import sounds_like_header
from topologies.files.rows import Row
from topologies.numbering import name_of

NO_EDGE = "If it is a header or a title, put a # before it."
Edge = tuple[int | str, int | str]


def check_no_counts(rows: list[Row], path: Path, directed: bool) -> None:
    """Refuse a first line that gives the numbers of the agents and of the edges below it."""
    later_agents = {end for row in rows[1:] for end in row.fields[:2]}
    are_counts = len(rows) > 3 and rows[0].fields == [str(len(later_agents)), str(len(rows) - 1)]
    if are_counts and not (directed and _is_ring(rows)):
        advice = "Remove it; or if it is an edge, move it down."
        raise rows[0].refuse(path, f"this looks like the counts of agents and edges. {advice}")


def check_no_title(rows: list[Row], edges: list[Edge], path: Path) -> None:
    """A header or a title that names one real agent would add another, and leave the graph connected."""
    first = rows[0]
    if len(rows) < 3:
        is_doubtful = len(rows) == 1 and sounds_like_header(first)
    else:
        later_names = {end for edge in edges[1:] for end in edge}
        if not any(isinstance(end, str) and end not in later_names for end in edges[0]):
            return
        if first.separator == " " and all(row.separator != " " for row in rows[1:]):
            raise first.refuse(path, f"{first.shown} is not separated as the other lines are. {NO_EDGE}")
        is_doubtful = rows[1].line > first.line + 1 and rows[2].line == rows[1].line + 1
    if is_doubtful:
        raise first.refuse(path, f"{first.shown} may be an edge, a header or a title. {_header_or_edge(path)}")


def check_not_from_pandas(text: str, rows: list[Row], path: Path, directed: bool) -> None:
    """Refuse the line `0,1`, which pandas writes above columns without names, if the rest is a graph without it."""
    first = rows[0]
    as_written = text.split("\n", first.line)[first.line - 1].rstrip().replace('"', "")
    if first.separator == " " or not are_column_numbers(first.entries):
        return
    if as_written != first.separator.join(first.fields) or any(row.separator != first.separator for row in rows):
        return
    if first.separator == "\t" and first.line > 1:  # as SNAP writes edges below its comments
        return
    edges = [(name_of(row.fields[0]), name_of(row.fields[1])) for row in rows]
    if edges == [(n, (n + 1) % len(edges)) for n in range(len(edges))]:  # a ring, written in its order
        return
    if _is_another_graph(nx.DiGraph(edges[1:]) if directed else nx.Graph(edges[1:])):
        why = f"{first.shown} may be an edge, or the header that pandas writes."
        raise first.refuse(path, f"{why} {_header_or_edge(path)}")


def _header_or_edge(path: Path) -> str:
    return f"Give --topology {path.name}:header=true if it is no edge, or {path.name}:header=false if it is one."


def _is_ring(rows: list[Row]) -> bool:
    """Whether each agent sends once and receives once, so that the first line is needed as an edge."""
    senders = {row.fields[0] for row in rows}
    receivers = {end for row in rows for end in row.fields[1:2]}
    return senders == receivers and len(senders) == len(rows)


def _is_another_graph(rest: nx.Graph) -> bool:
    """Whether the other lines are a graph that a run could use, and lack the edge from 0 to 1."""
    if not rest or rest.has_edge(0, 1) or not all(isinstance(end, int) for end in rest):
        return False
    is_connected = nx.is_strongly_connected(rest) if rest.is_directed() else nx.is_connected(rest)
    has_every_id = min(rest) in (0, 1) and max(rest) - min(rest) + 1 == len(rest)
    return bool(is_connected and has_every_id)
