"""GraphML, GML and node-link JSON."""

import json
import re
import warnings
from itertools import accumulate
from pathlib import Path
from typing import Any
from xml.etree.ElementTree import ParseError
from xml.parsers import expat

import networkx as nx

from byzmesh.core import BadInput
from byzmesh.core.text import gist
from topologies.numbering import name_of

MAX_DEPTH = 20
GML_START = re.compile(r'(?m)^[ \t]*(?:\w+[ \t]+(?:"[^"\n]*"|[0-9.]+)[ \t]+){0,5}graph\s*\[')
_MALFORMED = (nx.NetworkXException, ValueError, LookupError, TypeError, AttributeError, ParseError)


def graphml(text: str, path: Path) -> nx.Graph:
    """Read GraphML that holds one graph and declares no entities."""
    text = re.sub(r"^\s*<\?xml[^>]*>", lambda declaration: "\n" * declaration[0].count("\n"), text)  # it is decoded now
    _check_xml(text, path)
    try:
        with warnings.catch_warnings():
            warnings.simplefilter("ignore")  # of ports and untyped keys, neither of which matters here
            return nx.parse_graphml(text)
    except _MALFORMED as error:
        raise BadInput(f"{path} is not GraphML ({error}). Export it again.") from error


def gml(text: str, path: Path) -> nx.Graph:
    """Read GML. The nodes go by their labels if each has its own, and otherwise by their ids."""
    _check_depth(text, path)
    try:
        # networkx refuses parallel links unless the file announces them, which few writers do.
        graph = nx.parse_gml(GML_START.sub(r"\g<0> multigraph 1 ", text, count=1), label="id")
    except _MALFORMED as error:
        line = f", line {place[1]}" if (place := re.search(r"at \((\d+), \d+\)", str(error))) else ""
        raise BadInput(f"{path}{line}: this is not valid GML ({str(error)[:100]}). Export it again.") from error
    labels = {node: str(label) for node, label in graph.nodes(data="label") if label is not None}
    distinct = {gist(str(name_of(label))) for label in labels.values()}
    return nx.relabel_nodes(graph, labels) if len(distinct) == len(graph) else graph


def node_link(text: str, path: Path, directed: bool) -> nx.Graph:
    """Read node-link JSON, as networkx and D3 write it. D3 does not say whether it is directed, so `directed` does."""
    _check_depth(text, path)
    try:
        content = json.loads(text, object_pairs_hook=_unique)
        nodes = content["nodes"]
        (edges,) = [content[key] for key in ("edges", "links") if key in content]
        # D3 files may leave the ids out, and number the nodes by their place.
        ids = [_hashable(node.get("id", place) if isinstance(node, dict) else node) for place, node in enumerate(nodes)]
        graph = nx.empty_graph(ids, nx.DiGraph if content.get("directed", directed) is True else nx.Graph)
        ends = [(_hashable(edge["source"]), _hashable(edge["target"]), edge.get("weight", 1)) for edge in edges]
    except json.JSONDecodeError as error:
        raise BadInput(f"{path}, line {error.lineno}: this is not valid JSON ({error.msg}). Fix that line.") from None
    except BadInput as error:
        raise BadInput(f"{path}: {error}") from None
    except _MALFORMED:
        needs = '"nodes", and "edges" or "links" with "source" and "target"'
        raise BadInput(f"{path} is not node-link JSON. It needs {needs}.") from None
    if len(graph) < len(ids):
        raise BadInput(f"{path} gives two nodes the same id. Give each its own.")
    if strays := [(place, end) for place, edge in enumerate(ends, 1) for end in edge[:2] if end not in graph]:
        raise BadInput(f"{path}: edge {strays[0][0]} names {strays[0][1]!r}, which is not among the nodes. Add it.")
    graph.add_weighted_edges_from(ends)
    return graph


def _hashable(node: Any) -> Any:
    if isinstance(node, list):
        node = tuple(node)
    hash(node)
    return node


def _unique(pairs: list[tuple[str, Any]]) -> dict[str, Any]:
    mapping = dict(pairs)
    if len(mapping) < len(pairs):
        raise BadInput("an object has the same key twice. Keep one.")
    return mapping


def _check_depth(text: str, path: Path) -> None:
    brackets = re.finditer(r"[\[\]{}]", re.sub(r'"[^"\n]*"', "", text))
    if any(depth > MAX_DEPTH for depth in accumulate(1 if each[0] in "[{" else -1 for each in brackets)):
        raise BadInput(f"{path} is nested more than {MAX_DEPTH} deep. Is it really a graph file?")


def _check_xml(text: str, path: Path) -> None:
    """A pass that stops at the first fault, before networkx builds the whole tree."""
    parser = expat.ParserCreate()
    open_tags: list[str] = []
    nodes: set[str] = set()
    ends: dict[str, int] = {}
    graphs: list[int] = []

    def refuse(why: str, line: int = 0) -> None:
        raise BadInput(f"{path}, line {line or parser.CurrentLineNumber}: {why}")

    def enter(tag: str, attributes: dict[str, str]) -> None:
        tag = tag.rpartition(":")[2]
        open_tags.append(tag)
        if len(open_tags) > MAX_DEPTH:
            refuse(f"this is nested more than {MAX_DEPTH} deep. Is it really a graph file?")
        if tag == "graph":
            graphs.append(parser.CurrentLineNumber)
        elif tag == "node":
            nodes.add(attributes.get("id", ""))
        elif tag == "edge":
            ends.update({attributes.get(end, ""): parser.CurrentLineNumber for end in ("source", "target")})

    parser.StartElementHandler = enter
    parser.EndElementHandler = lambda tag: open_tags.pop()
    parser.EntityDeclHandler = lambda *_: refuse("entities can expand enormously. Write the file without them.")
    try:
        parser.Parse(text, True)
    except expat.ExpatError as error:
        refuse(f"this is not valid XML ({expat.ErrorString(error.code)}). Fix that line.", error.lineno)
    if len(graphs) > 1:
        refuse("a second graph starts here. Keep one graph in a file.", graphs[1])
    for stray in sorted(ends.keys() - nodes):
        refuse(f"this edge names {stray[:60]!r}, which is not among the nodes. Add it.", ends[stray])
