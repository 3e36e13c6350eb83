"""`--link delay=20ms,loss=0.05` for every edge, and `--link 0-3:rate=1mbit` for one."""

import re
from collections.abc import Iterable, Mapping
from dataclasses import dataclass

from byzmesh.core import BadInput, unknown
from byzmesh.core.plugins import split_options

_TIME = {"us": 1e-6, "ms": 1e-3, "s": 1.0}
UNITS = {
    "delay": _TIME,
    "jitter": _TIME,
    "loss": {"": 1.0, "%": 0.01},
    "rate": {"bit": 1.0, "kbit": 1e3, "mbit": 1e6, "gbit": 1e9},
}
_ADVICE = {
    "delay": "a time with its unit (us, ms or s) of at most an hour, such as 20ms",
    "jitter": "a time with its unit (us, ms or s) of at most an hour, such as 5ms",
    "loss": "a probability from 0 to 1, such as 0.05 or 5%",
    "rate": "a rate above 0 with its unit (bit, kbit, mbit or gbit), such as 10mbit",
}
_RANGE = {"delay": (0, 3600), "jitter": (0, 3600), "loss": (0, 1), "rate": (1, 1e15)}
Edge = tuple[int, int]


@dataclass(frozen=True)
class LinkSpec:
    edge: Edge | None
    values: dict[str, float]


def parse_link(text: str) -> LinkSpec:
    where, _, rest = text.rpartition(":")
    edge = None
    if where:
        if not (ends := re.fullmatch(r"\s*([0-9]+)\s*[-, ]\s*([0-9]+)\s*", where)):
            raise BadInput(f"In {text!r}, {where!r} is not an edge. Name its two agents, as in 0-3:delay=20ms.")
        edge = (min(map(int, ends.groups())), max(map(int, ends.groups())))
    return LinkSpec(edge, {key: _quantity(key, value) for key, value in split_options(rest, text).items()})


def link_text(spec: object) -> object:
    """YAML may spell a link as a mapping: `{edge: 0-3, delay: 20ms}`."""
    if not isinstance(spec, Mapping):
        return spec
    edge = spec.get("edge")
    where = "-".join(map(str, edge)) if isinstance(edge, list | tuple) else edge
    values = ",".join(f"{key}={value}" for key, value in spec.items() if key != "edge")
    return values if where is None else f"{where}:{values}"


def values_by_edge(texts: Iterable[str], edges: Iterable[Edge]) -> dict[Edge, dict[str, float]]:
    """The settings of each shaped edge. An edge's own add to those for all edges."""
    shaped: dict[Edge, dict[str, float]] = {edge: {} for edge in edges}
    for spec in sorted(map(parse_link, texts), key=lambda spec: spec.edge is not None):
        if spec.edge and spec.edge not in shaped:
            a, b = spec.edge
            others = sorted(sum(edge) - a for edge in shaped if a in edge)
            raise BadInput(f"--link names {a}-{b}, which is not an edge. Agent {a}'s neighbours are {others}.")
        for edge in [spec.edge] if spec.edge else shaped:
            shaped[edge].update(spec.values)
    return {edge: values for edge, values in shaped.items() if any(values.values())}


def _quantity(key: str, text: str) -> float:
    if key not in UNITS:
        raise unknown("option", key, UNITS, " of --link")
    match = re.fullmatch(r"((?:[0-9]+\.?[0-9]*|\.[0-9]+)(?:e-?[0-9]+)?)\s*([a-z%]*)", text.lower())
    if match and (match[2] in UNITS[key] or float(match[1]) == 0):
        value = float(match[1]) * UNITS[key].get(match[2], 0)
        if _RANGE[key][0] <= value <= _RANGE[key][1]:
            return value
    raise BadInput(f"In --link, {key} cannot be {text!r}: make it {_ADVICE[key]}.")
