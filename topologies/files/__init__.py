"""Graph files. The content tells the format, since suffixes such as .txt and .csv do not."""

import re
from pathlib import Path

import networkx as nx

from byzmesh.core import BadInput
from topologies.files import arrows, market, structured, table
from topologies.files.content import bytes_of, text_of
from topologies.numbering import numbered

_JSON_BELOW_COMMENTS = re.compile(r'(?:\s*(?://|```|#).*\n){1,20}\s*\{\s*"')


def read_graph(path: Path, directed: bool = False, *, header: bool | None = None) -> nx.Graph:
    """A simple graph on 0..N−1, as `numbered` gives it. With `directed`, a line `a b` or an entry (a, b) is a → b.

    `header` says whether an edge list's first line names its columns. A file that can be read in two ways is refused.
    """
    text = text_of(bytes_of(path, "graph file"), path)
    start = text.lstrip()[:1]
    if start == "<":
        graph = structured.graphml(text, path)
    elif start in ("{", "[") or _JSON_BELOW_COMMENTS.match(text):
        graph = structured.node_link(text, path, directed)
    elif market.is_matrix_market(text):
        graph = market.read(text, path, directed)
    elif structured.GML_START.search(text[:10_000]):
        graph = structured.gml(text, path)
    elif not directed:
        arrows.check_no_arrows(text, path)
        graph = table.read(text, path, header=header)
    elif market.is_marked_symmetric(text):
        graph = table.read(text, path, header=header).to_directed()
    else:
        graph = table.read(arrows.as_columns(text), path, directed, header)
    return numbered(graph, str(path), directed)
