"""`--link delay=20ms,loss=0.05` for every edge, and `--link 0-3:rate=1mbit` for one."""

import re
from collections.abc import Iterable

from byzmesh.core import BadInput
from launcher.config.units import CHANCE, Quantity, quantities, up_to_an_hour

_RATE = {"bit": 1.0, "kbit": 1e3, "mbit": 1e6, "gbit": 1e9}
OPTIONS = {
    "delay": up_to_an_hour("20ms"),
    "jitter": up_to_an_hour("5ms"),
    "loss": Quantity(CHANCE, 0, 1, "a probability from 0 to 1, such as 0.05 or 5%"),
    "rate": Quantity(_RATE, 1, 1e15, "a rate above 0 with its unit (bit, kbit, mbit or gbit), such as 10mbit"),
}
Edge = tuple[int, int]


def parse_link(text: str) -> tuple[Edge | None, dict[str, float]]:
    """The edge that one `--link` names, or None for all, and its values in seconds and bits per second."""
    where, _, rest = text.rpartition(":")
    edge = None
    if where:
        if not (ends := re.fullmatch(r"\s*([0-9]+)\s*[-, ]\s*([0-9]+)\s*", where)):
            raise BadInput(f"In {text!r}, {where!r} is not an edge. Name its two agents, as in 0-3:delay=20ms.")
        edge = (min(map(int, ends.groups())), max(map(int, ends.groups())))
    return edge, quantities("--link", rest, text, OPTIONS)


def values_by_edge(texts: Iterable[str], edges: Iterable[Edge]) -> dict[Edge, dict[str, float]]:
    """The settings of each shaped edge, with its lower end first. An edge's own add to those for all edges."""
    shaped: dict[Edge, dict[str, float]] = {(min(edge), max(edge)): {} for edge in edges}
    for named, values in sorted(map(parse_link, texts), key=lambda link: link[0] is not None):
        if named and named not in shaped:
            a, b = named
            others = sorted(sum(edge) - a for edge in shaped if a in edge)
            raise BadInput(f"--link names {a}-{b}, which is not an edge. Agent {a}'s neighbours are {others}.")
        concerned = [named] if named else list(shaped)
        for edge in concerned:
            shaped[edge].update(values)
    return {edge: values for edge, values in shaped.items() if any(values.values())}
