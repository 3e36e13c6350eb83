"""Edge-list files. networkx's own reader silently misreads commas and headers."""

from __future__ import annotations

import re
from collections.abc import Iterator
from pathlib import Path

import networkx as nx

from topologies import GraphError

MAX_BYTES = 32 * 2**20
_SEPARATOR = re.compile(r"[\s,;]+")
_ID = re.compile(r"[0-9]{1,9}(\.[0-9]*)?([eE]\+?0?[0-9])?")  # numpy.savetxt writes 12 as 1.2e+01
_COMMENT = re.compile(r"#(?!N/A|REF!|VALUE!|DIV/0!|NAME\?|NUM!|NULL!).*")  # those are a spreadsheet's errors
_HEADERS = [{"source", "target"}, {"from", "to"}, {"src", "dst"}, {"u", "v"}, {"node1", "node2"}]
_FORM = "Write one edge per line as two agent ids, such as `0 1`."


def read_edgelist(path: Path) -> nx.Graph:
    """Read undirected edges between ids 0..N−1. Ids 1..N become 0..N−1, and `graph.graph` says so."""
    edges = list(_edges(path))
    if not edges:
        raise GraphError(f"{path} holds no edges. {_FORM}")
    ids = sorted({node for edge in edges for node in edge})
    first = min(ids[0], 1)
    for expected, node in enumerate(ids, first):
        if node != expected:
            raise GraphError(
                f"{path}: agent {expected} is on no edge, but agent {node} is. "
                "Number the agents without gaps, from 0 or from 1."
            )
    graph = nx.empty_graph(len(ids))
    graph.add_edges_from((a - first, b - first) for a, b in edges)
    graph.graph["first_id"] = first
    return graph


def _edges(path: Path) -> Iterator[tuple[int, int]]:
    for position, (number, fields) in enumerate(_rows(path)):
        if position == 0 and {field.lower() for field in fields} in _HEADERS:
            continue
        if len(fields) != 2 or not all(_ID.fullmatch(field) and float(field).is_integer() for field in fields):
            raise GraphError(f"{path}, line {number}: {' '.join(fields)[:60]!r} is not an edge. {_FORM}")
        a, b = int(float(fields[0])), int(float(fields[1]))
        if a == b:
            raise GraphError(f"{path}, line {number}: agent {a} is joined to itself. Remove that line.")
        yield a, b


def _rows(path: Path) -> Iterator[tuple[int, list[str]]]:
    for number, line in enumerate(_text(path).splitlines(), 1):
        fields = [field.strip("\"'") for field in _SEPARATOR.split(_COMMENT.sub("", line))]
        # networkx's write_edgelist ends each line with the edge's empty attributes.
        if kept := [field for field in fields if field not in ("", "{}")]:
            yield number, kept


def _text(path: Path) -> str:
    try:
        if path.stat().st_size > MAX_BYTES:
            raise GraphError(f"{path} is larger than {MAX_BYTES // 2**20} MB. Is it really an edge list?")
        return path.read_text(encoding="utf-8-sig")
    except OSError as error:
        raise GraphError(f"Cannot read the graph file {path}: {error.strerror}. Check the path.") from error
    except UnicodeDecodeError as error:
        raise GraphError(f"{path} is not UTF-8 text. Save it as UTF-8.") from error
