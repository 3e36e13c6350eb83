"""The header `0,1` that pandas writes above columns without names, which looks like an edge."""

import re
from pathlib import Path

import networkx as nx

from topologies.files.rows import Row
from topologies.numbering import name_of

_HEADER = re.compile(r'0[,;\t]1([,;\t]2)?|"0"[,;\t]"1"([,;\t]"2")?')


def doubts(text: str, rows: list[Row], path: Path, directed: bool) -> list[str]:
    """Why an edge list without a plain header can be read in two ways, if pandas may have written its first row."""
    first = rows[0]
    if not _HEADER.fullmatch(text.split("\n", first.line)[first.line - 1].rstrip()):
        return []
    if any(row.separator != first.separator for row in rows):
        return []
    if first.separator == "\t" and first.line > 1:  # as SNAP writes edges below its comments
        return []
    edges = [(name_of(row.fields[0]), name_of(row.fields[1])) for row in rows]
    if edges == [(n, (n + 1) % len(edges)) for n in range(len(edges))]:  # a ring, written in its order
        return []
    if not _is_another_graph(nx.DiGraph(edges[1:]) if directed else nx.Graph(edges[1:])):
        return []
    why = f"{first.shown} may be an edge, or the header that pandas writes."
    return [f"{path}, line {first.line}: {why} {header_or_edge(path)}"]


def header_or_edge(path: Path) -> str:
    """The fix for a first line that may be either."""
    return f"Give --topology {path.name}:header=true if it is no edge, or {path.name}:header=false if it is one."


def _is_another_graph(rest: nx.Graph) -> bool:
    """Whether the other lines are a graph that a run could use, and lack the edge from 0 to 1."""
    if not rest or rest.has_edge(0, 1) or not all(isinstance(end, int) for end in rest):
        return False
    is_connected = nx.is_strongly_connected(rest) if rest.is_directed() else nx.is_connected(rest)
    has_no_gaps = min(rest) in (0, 1) and max(rest) - min(rest) + 1 == len(rest)
    return bool(is_connected and has_no_gaps)
