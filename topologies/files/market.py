"""Matrix Market files, which SciPy reads."""

import io
import re
from pathlib import Path

import networkx as nx
import numpy as np

from byzmesh.core import BadInput
from topologies.numbering import MOST_AGENTS, NOT_SYMMETRIC, WEIGHTS_NOTE

_BANNER = re.compile(r"\s*%%?MatrixMarket\b(.*)", re.IGNORECASE)  # Network Repository writes one %
_KIND = re.compile(r"matrix (coordinate|array) (pattern|integer|unsigned-integer|real|double) (general|symmetric)")
_WHOLE = "[0-9]{1,18}"
_REAL = r"\+?(?:[0-9]+(?:\.[0-9]*)?|\.[0-9]+)(?:[eE][+-]?[0-9]{1,3})?|-0(?:\.0*)?(?:[eE][+-]?0+)?"
Lines = list[tuple[int, str]]


def is_matrix_market(text: str) -> bool:
    """Whether it has the banner and a size line. Without the size line, its entries are an edge list."""
    if not (banner := _BANNER.match(text)):
        return False
    lines = _lines(text)
    if "coordinate" not in banner[1].lower() or not lines:
        return True
    size = lines[0][1].split()
    return len(size) == 3 and (size[0] == size[1] or size[2] == str(len(lines) - 1))


def is_marked_symmetric(text: str) -> bool:
    """Whether a banner says that each entry stands for both directions."""
    return bool((banner := _BANNER.match(text)) and "symmetric" in banner[1].lower().split())


def read(text: str, path: Path, directed: bool) -> nx.Graph:
    """The graph of a square matrix, in which row 1 is agent 0. An entry above 0 is an edge."""
    from scipy.io import mmread
    from scipy.sparse import coo_array

    layout, field, symmetry = _kind(text, path)
    if not (lines := _lines(text)):
        raise BadInput(f"{path} ends before the line that gives the matrix's size. Export it again.")
    agents = _checked_size(lines, layout, symmetry, path)
    _check_entries(lines[1:], layout, field, agents, path)
    # As `real`, since SciPy reads the 0.5 of a file that says `integer` as 0.
    banner = f"%%MatrixMarket matrix {layout} {'pattern' if field == 'pattern' else 'real'} {symmetry}"
    tidied = "\n".join([banner, *(line.replace(" +", " ").lstrip("+") for _, line in lines), ""])
    try:
        matrix = coo_array(mmread(io.BytesIO(tidied.encode()), spmatrix=False))
    except (ValueError, OverflowError) as error:
        raise BadInput(f"{path} is not valid Matrix Market ({error}). Export it again.") from error
    matrix.eliminate_zeros()
    pairs = set(zip(matrix.row.tolist(), matrix.col.tolist(), strict=True))
    if not directed:
        _check_symmetry(pairs, path)
    graph = nx.empty_graph(agents, nx.DiGraph if directed else nx.Graph)
    graph.add_edges_from(sorted(pairs))
    graph.graph["byzmesh notes"] = [] if np.all(matrix.data == 1) else [WEIGHTS_NOTE]
    return graph


def _lines(text: str) -> Lines:
    """The size line and the entries, each with its line number."""
    lines = ((number, " ".join(line.split())) for number, line in enumerate(text.split("\n"), 1))
    return [(number, line) for number, line in lines if line and not line.startswith(("%", "#"))]


def _kind(text: str, path: Path) -> tuple[str, ...]:
    banner = text.lstrip().partition("\n")[0]
    words = " ".join(banner.lower().split()[1:5])
    if not (kind := _KIND.fullmatch(words)):
        line = text.count("\n", 0, text.index("%")) + 1
        advice = "Write `matrix coordinate|array pattern|integer|real general|symmetric`, with one of each."
        raise BadInput(f"{path}, line {line}: {words[:60]!r} is not a kind of adjacency matrix. {advice}")
    return kind.groups()


def _checked_size(lines: Lines, layout: str, symmetry: str, path: Path) -> int:
    """The number of agents. SciPy allocates what the size line asks for, so that is compared with the file first."""
    number, line = lines[0]
    where = f"{path}, line {number}"
    counts = ["rows", "columns", "entries"] if layout == "coordinate" else ["rows", "columns"]
    if not re.fullmatch(" ".join([_WHOLE] * len(counts)), line):
        raise BadInput(f"{where}: {line[:60]!r} is not the matrix's size. Write `{' '.join(counts)}` as numbers.")
    rows, columns, *entries = map(int, line.split())
    if rows != columns:
        raise BadInput(f"{where}: the matrix has {rows} rows and {columns} columns. Make it square.")
    if not 0 < rows <= MOST_AGENTS:
        raise BadInput(f"{where}: the matrix has {rows:,} agents. It must have from 1 to {MOST_AGENTS:,}.")
    in_array = rows * rows if symmetry == "general" else rows * (rows + 1) // 2
    expected = entries[0] if entries else in_array
    if expected != len(lines) - 1:
        raise BadInput(f"{where}: this announces {expected:,} entries, but {len(lines) - 1:,} follow. Export it again.")
    return rows


def _check_entries(lines: Lines, layout: str, field: str, agents: int, path: Path) -> None:
    """SciPy skips what follows a number, so it would read `0,5` as 0."""
    place = [f"({_WHOLE})"] * 2 if layout == "coordinate" else []
    value = [] if field == "pattern" else [f"(?:{_REAL})"]
    entry = re.compile(" ".join(place + value))
    parts = []
    if place:
        parts.append(f"a row and a column from 1 to {agents}")
    if value:
        parts.append("a number of 0 or more")
    for number, line in lines:
        match = entry.fullmatch(line)
        if not match or not all(1 <= int(index) <= agents for index in match.groups()):
            advice = f"Write {', then '.join(parts)}."
            raise BadInput(f"{path}, line {number}: {line[:60]!r} is no entry of this adjacency matrix. {advice}")


def _check_symmetry(pairs: set[tuple[int, int]], path: Path) -> None:
    both_triangles = any(a < b for a, b in pairs) and any(a > b for a, b in pairs)
    if both_triangles and (lone := [(a + 1, b + 1) for a, b in pairs if (b, a) not in pairs]):
        row, column = min(lone)
        raise BadInput(f"{path}: row {row} leads to column {column}, but not back. {NOT_SYMMETRIC}")
