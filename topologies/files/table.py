"""Text tables: an edge list or an adjacency matrix, perhaps below a title and the number of agents."""

import re
from pathlib import Path

import networkx as nx

from byzmesh.core import BadInput
from topologies.files import edgelist, matrix
from topologies.files.direction import check_lines_above
from topologies.files.ends import header_of, named_columns
from topologies.files.first_line import check_not_from_pandas
from topologies.files.rows import Row, filled, rows_of
from topologies.files.titles import title_of
from topologies.numbering import name_of

_HASH_FIRST = re.compile(r"(?m)^[ \t]*(#[^\s#,;][^,;\t\n]*)(?:[,;\t]([^,;\t\n]*))?")


def read(text: str, path: Path, directed: bool = False, header: bool | None = None) -> nx.Graph:
    """The table's graph. Its nodes keep the names that the file gives them."""
    rows = rows_of(text, path)
    title = title_of(filled(rows))
    if title:
        rows = _below(title[-1], rows)
    count = _count_line(rows)
    if count:
        rows = _below(count, rows)
    table = filled(rows)
    is_edge_list = header is not None or named_columns(table)
    graph = None if is_edge_list else matrix.read(rows, path, directed)
    if graph is None:
        graph = edgelist.read(table, path, directed, header)
        _check_comments(graph, text, path)
        if directed:
            check_lines_above(text, table, path)
        if count:
            _check_not_neighbour_lists(graph.to_undirected(as_view=True), count, table, path)
        elif header is None and not header_of(table):
            check_not_from_pandas(text, table, path, directed)
    if count:
        _check_count(graph, count, path)
    if title:
        lines = f"Line {title[0].line}" if len(title) == 1 else f"The text on lines {title[0].line} to {title[-1].line}"
        notes = graph.graph.setdefault("byzmesh notes", [])
        notes.append(f"{lines} is skipped as a title: {title[0].shown}.")
    return graph


def _below(last: Row, rows: list[Row]) -> list[Row]:
    return [row for row in rows if row.line > last.line]


def _count_line(rows: list[Row]) -> Row | None:
    """A first line with the number of agents alone. A triangle's first row is a 0 or a 1, or starts with a blank."""
    if len(rows) < 2 or len(rows[0].fields) != 1:
        return None
    count = name_of(rows[0].entries[0])
    return rows[0] if isinstance(count, int) and count > 1 else None


def _check_count(graph: nx.Graph, line: Row, path: Path) -> None:
    count = int(name_of(line.fields[0]))
    if len(graph) == count:
        return
    why = f"this gives {count:,} agents, but the lines below have {len(graph):,}."
    if len(graph) < count and all(isinstance(node, int) for node in graph):
        first = 1 if count in graph and 0 not in graph else 0
        alone = next(n for n in range(first, count + first) if n not in graph)
        raise line.refuse(path, f"{why} Agent {alone} is on no edge: join it to another, or correct the count.")
    raise line.refuse(path, f"{why} Correct the count, or the lines.")


def _check_not_neighbour_lists(graph: nx.Graph, count: Row, rows: list[Row], path: Path) -> None:
    """decentralizepy also reads a line of neighbours per agent, which on a ring looks like an edge list."""
    if len(rows) != name_of(count.fields[0]):
        return
    pairs = {(agent, name_of(field)) for agent, row in enumerate(rows) for field in row.fields}
    if all(a != b and (b, a) in pairs for a, b in pairs) and not all(graph.has_edge(*pair) for pair in pairs):
        advice = "Write one edge per line, below the header `source target`."
        raise rows[0].refuse(path, f"these lines may be edges, or each agent's neighbours. {advice}")


def _check_comments(graph: nx.Graph, text: str, path: Path) -> None:
    """A line such as `#1,hub` may be a comment or an edge."""
    advice = 'If that is a name, put it in quotes ("). If not, put a space after the #.'
    for match in _HASH_FIRST.finditer(text):
        name = match[1].strip()
        other = (match[2] or "").strip()
        if name in graph or name.split()[0] in graph:
            why = "starts a comment, but is also an agent"
        elif other in graph and name_of(name[1:]) not in graph:
            why = "may start a comment, or name an agent"
        else:
            continue
        line = text.count("\n", 0, match.start()) + 1
        raise BadInput(f"{path}, line {line}: {name[:60]!r} {why}. {advice}")
