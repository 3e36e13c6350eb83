"""Adjacency matrices, with or without names along their sides."""

from functools import lru_cache
from pathlib import Path

import networkx as nx
import numpy as np
from numpy.typing import NDArray

from topologies.files.rows import Row, number_in
from topologies.numbering import WEIGHTS_NOTE, name_of

_number = lru_cache(maxsize=256)(number_in)
_SHAPES = (
    "An adjacency matrix must be square, and an edge list with further columns needs a header such as "
    "`source,target,weight`."
)


def read(rows: list[Row], path: Path) -> nx.Graph | None:
    """None if these rows are rather an edge list."""
    if len(rows) < 3 or (width := max(len(row.fields) for row in rows)) < 3:
        return None
    names, body = _without_names(rows, width)
    if body is rows and None in map(_number, rows[0].fields) and len(rows) != width:
        return None  # a header above edges with further columns
    if width == 3 and not _is_symmetric(body):
        return None  # edges with weights
    for row in body:
        if not len(row.fields) == len(names) == len(body):
            raise row.refuse(path, f"this row has {len(row.fields)} entries, and there are {len(body)} rows. {_SHAPES}")
        if bad := [field for field in row.fields if (number := _number(field)) is None or number < 0]:
            raise row.refuse(path, f"{bad[0][:20]!r} is no entry of an adjacency matrix. Write 0 or a number above it.")
    return _graph(_values(body), names, body, path)


def _without_names(rows: list[Row], width: int) -> tuple[list[int | str], list[Row]]:
    top, side = rows[0].fields, [name_of(row.fields[0]) for row in rows[1:]]
    # A bare symmetric matrix also has its first row down its side, but its corner is a number.
    cornered = len(top) == len(side) or (len(top) == len(side) + 1 and _number(top[0]) is None)
    if cornered and len(set(side)) == len(side) == width - 1 and list(map(name_of, top[-len(side) :])) == side:
        return side, [row._replace(fields=row.fields[1:]) for row in rows[1:]]
    if len(side) == width == len(set(map(name_of, top))):
        return list(map(name_of, top)), rows[1:]
    return list(range(width)), rows


def _values(body: list[Row]) -> NDArray[np.float64]:
    return np.array([list(map(_number, row.fields)) for row in body], float)


def _is_symmetric(body: list[Row]) -> bool:
    return all(len(row.fields) == len(body) for row in body) and np.array_equal(values := _values(body), values.T)


def _graph(matrix: NDArray[np.float64], names: list[int | str], body: list[Row], path: Path) -> nx.Graph:
    joined = matrix > 0
    np.fill_diagonal(joined, False)  # a mixing matrix has the own weights there
    if np.triu(joined).any() and np.tril(joined).any() and len(lone := np.argwhere(joined & ~joined.T)):
        a, b = lone[0]
        advice = "Links work both ways, so make the matrix symmetric."
        raise body[a].refuse(path, f"{names[a]} leads to {names[b]}, but not back. {advice}")
    graph = nx.empty_graph(names)
    graph.add_edges_from((names[a], names[b]) for a, b in np.argwhere(joined).tolist())
    graph.graph["byzmesh notes"] = [] if np.isin(matrix, (0, 1)).all() else [WEIGHTS_NOTE]
    return graph
