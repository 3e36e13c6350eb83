"""Edge lists whose lines are written `a -> b`."""

import re
from pathlib import Path

from byzmesh.core import BadInput
from topologies.files.direction import ARROW

_WORD = r'(?:[^\s,;"#<>→←↔\[{=-]|-(?![->])){1,200}'
_NAME = rf'"[^"\n]*"|{_WORD}(?: {_WORD}){{0,9}}'
_LINE = re.compile(rf"(?m)^[ \t]*(?!%|//)({_NAME})[ \t]*(?:--?>|=>|→)[ \t]*({_NAME})[,;]?(?:[ \t]+#.*|[ \t]*)$")


def as_columns(text: str) -> str:
    """With each such line as two quoted fields."""
    return _LINE.sub(lambda line: " ".join('"' + end.strip('"') + '"' for end in line.groups()), text)


def check_no_arrows(text: str, path: Path) -> None:
    """Refuse such a line in a file that is read without `--directed`."""
    if ARROW.search(text) and (arrow := _LINE.search(text)):
        line = text.count("\n", 0, arrow.start()) + 1
        advice = "Add --directed, or write an edge that works both ways without the arrow."
        raise BadInput(f"{path}, line {line}: {arrow[0].strip()[:60]!r} is a one-way edge. {advice}")
