"""Edge lists. networkx's own reader silently misreads commas and headers."""

import re
from collections import Counter
from pathlib import Path

import networkx as nx

from byzmesh.core import BadInput
from topologies.files.rows import Row, number_in
from topologies.numbering import name_of

_ENDS = ["source target", "from to", "src dst", "src dest", "u v", "i j", "node1 node2", "nodea nodeb", "id1 id2"]
_MISSING = re.compile(r"|#.*|n/a|na|nan|null|none", re.IGNORECASE)
_FORM = "Write one edge per line as two ids or two names, such as `0 1`."


def read(rows: list[Row], path: Path) -> nx.Graph:
    """The graph with an edge per row. Its nodes keep the names that the file gives them."""
    header = header_of(rows)
    if not (body := rows[bool(header) :]):
        raise BadInput(f"{path} holds no edges. {_FORM}")
    ends, weight_at = header or ((0, 1), 2)
    width = len(rows[0].fields) if header else 3 if _has_weights(body) else 2
    graph, numeric = nx.Graph(), _mostly_numbers(body, ends)
    if header and weight_at < 0:
        weight_at = _unnamed_weight(rows, ends)
    later_agents = {end for row in body[1:] for end in row.fields[:2]}
    if not header and len(body) > 3 and body[0].fields == [str(len(later_agents)), str(len(body) - 1)]:
        advice = "Remove it; or if it is an edge, move it down."
        raise body[0].refuse(path, f"this looks like the counts of agents and edges. {advice}")
    for row in body:
        if row.fields == rows[0].fields and header:  # files that were joined end to end
            continue
        whole = max(ends) < len(row.fields) <= width
        a, b = (name_of(row.fields[i]) if whole else "" for i in ends)
        if any(isinstance(end, str) and (numeric or _MISSING.fullmatch(end)) for end in (a, b)):
            advice = " Name further columns in a header, such as `source target weight`." * (len(row.fields) > width)
            raise row.refuse(path, f"{' '.join(row.fields)[:60]!r} is not an edge. {_FORM}{advice}")
        if a == b:
            raise row.refuse(path, f"agent {a} is joined to itself. Remove that line.")
        weight = row.weight or (row.fields[weight_at] if 0 <= weight_at < len(row.fields) else "1")
        if not (number_in(weight) or 0) > 0:
            raise row.refuse(path, f"this edge has the weight {weight[:20]!r}. Make it positive, or remove the line.")
        graph.add_edge(a, b, weight=number_in(weight))
    return graph


def header_of(rows: list[Row]) -> tuple[tuple[int, int], int] | None:
    """If the first row is a header: the columns of an edge's two ends, and that of its weight or −1."""
    if not rows:
        return None
    words = [re.sub(r"[\W_]", "", field.lower()).removesuffix("id").removesuffix("node") for field in rows[0].fields]
    later = {field for row in rows[1:] for field in row.fields}
    for a, b in map(str.split, _ENDS):
        # Agents may be called u and v, or i and j.
        if a in words and b in words and (len(a) > 1 or (len(words) < 5 and later.isdisjoint(rows[0].fields))):
            return (words.index(a), words.index(b)), words.index("weight") if "weight" in words else -1
    # Above numbers, two words that never come again can only be a header.
    if len(rows) > 1 and len(words) == 2 and _mostly_numbers(rows[1:], (0, 1)):
        return ((0, 1), -1) if all(number_in(field) is None for field in rows[0].fields) else None
    return None


def _unnamed_weight(rows: list[Row], ends: tuple[int, int]) -> int:
    """The first column of numbers after the two ends, such as `value` or `connected`: a 0 there may mean no edge."""
    for i in range(max(ends) + 1, len(rows[0].fields)):
        numbers = all(i < len(row.fields) and number_in(row.fields[i]) is not None for row in rows[1:])
        if numbers and rows[0].fields[i].lower() not in ("id", "key", "index"):
            return i
    return -1


def _has_weights(rows: list[Row]) -> bool:
    """Three whole numbers on a line could as well be an index and an edge, or an agent and its two neighbours."""
    thirds = [row.fields[2] if len(row.fields) == 3 else "" for row in rows]
    if any(number_in(third) is None for third in thirds):
        return False
    ends_are_plain = all(row.fields[1].isdigit() for row in rows)
    decimal = any((number_in(third) or 0) % 1 or (ends_are_plain and not third.isdigit()) for third in thirds)
    return decimal or set(thirds) == {"1"} or not _mostly_numbers(rows, (0, 1))


def _mostly_numbers(rows: list[Row], ends: tuple[int, int]) -> bool:
    kinds = Counter(number_in(row.fields[i]) is None for row in rows for i in ends if i < len(row.fields))
    return kinds[False] >= kinds[True]
