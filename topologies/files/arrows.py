"""Edge lists whose lines are written `a -> b`."""

import re
from pathlib import Path

import networkx as nx

from byzmesh.core import BadInput
from topologies.files import table
from topologies.files.direction import ARROW
from topologies.numbering import numbered

_WORD = r'(?:[^\s,;"#<>→←↔\[{=-]|-(?![->])){1,200}'
_NAME = rf'"[^"\n]*"|{_WORD}(?: {_WORD}){{0,9}}'
_LINE = re.compile(rf"(?m)^[ \t]*(?!%|//)({_NAME})[ \t]*(?:--?>|=>|→)[ \t]*({_NAME})[,;]?(?:[ \t]+#.*|[ \t]*)$")


def as_columns(text: str) -> str:
    """With each such line as two quoted fields."""
    return _LINE.sub(lambda line: " ".join('"' + end.strip('"') + '"' for end in line.groups()), text)


def read_both_ways(text: str, path: Path, header: bool | None) -> nx.Graph:
    """A table's numbered graph without `--directed`, which a line with an arrow most likely lacks."""
    if not ARROW.search(text) or not (arrow := _LINE.search(text)):
        return numbered(table.read(text, path, header=header), str(path))
    line, shown = text.count("\n", 0, arrow.start()) + 1, repr(arrow[0].strip()[:60])
    advice = "Add --directed, or write an edge that works both ways without the arrow."
    try:
        graph = numbered(table.read(text, path, header=header), str(path))
    except BadInput as error:
        raise BadInput(f"{path}, line {line}: {shown} is a one-way edge. {advice}") from error
    graph.graph["doubts"].append(f"{path}, line {line}: {shown} may be a one-way edge. {advice}")
    return graph
