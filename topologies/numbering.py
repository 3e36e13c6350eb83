"""From a user's graph, whatever its nodes are called, to a simple graph on the agents 0..N−1."""

import re
import unicodedata
from collections.abc import Hashable, Iterable
from numbers import Integral

import networkx as nx

from byzmesh.core import BadInput
from byzmesh.core.text import gist

MOST_AGENTS = 10_000
_ID = re.compile(r"[0-9]{1,9}(\.[0-9]*)?([eE]\+?0?[0-9])?")  # numpy.savetxt writes 12 as 1.2e+01
WEIGHTS_NOTE = "Its edge weights are not used: --weights sets the mixing weights."
NOT_DIRECTED = "Leave --directed out."
NOT_SYMMETRIC = "Make the matrix symmetric, or add --directed if its edges work one way."


def name_of(node: Hashable) -> int | str:
    """A whole number, however it is written, or else a name."""
    if isinstance(node, Integral):
        return int(node)
    text = unicodedata.normalize("NFC", str(node).strip())
    return int(float(text)) if _ID.fullmatch(text) and float(text).is_integer() else text


def numbered(graph: nx.Graph, where: str, directed: bool = False) -> nx.Graph:
    """Ids from 0 stay, ids from 1 move down, and names go in natural order. Self-loops are dropped.

    The result is a DiGraph if `graph` has a one-way edge, or with `directed`, which an undirected graph contradicts.
    In it, `graph["names"]` has the names unless the ids stayed, and `graph["notes"]` what to tell the user.
    """
    if not 0 < len(graph) <= MOST_AGENTS:
        raise BadInput(f"{where} has {len(graph):,} agents. It must have from 1 to {MOST_AGENTS:,}.")
    if directed and not graph.is_directed():
        raise BadInput(f"{where} is an undirected graph. {NOT_DIRECTED}")
    names = {node: name_of(node) for node in graph}
    order = _in_order(names.values(), where)
    ids = {name: n for n, name in enumerate(order)}
    notes = [*graph.graph.get("byzmesh notes", ())]
    if any(str(weight) not in ("1", "1.0") for *_, weight in graph.edges(data="weight", default=1)):
        notes.append(WEIGHTS_NOTE)
    if looped := sorted(ids[names[node]] for node in nx.nodes_with_selfloops(graph)):
        others = f", and {len(looped) - 1:,} more likewise" if len(looped) > 1 else ""
        notes.append(f"It joins its agent {order[looped[0]]} to itself{others}. Self-loops are dropped.")
    are_ids = all(isinstance(name, int) for name in order)
    if are_ids and order[0] == 1:
        notes.append("It counts agents from 1. Here they count from 0: its agent 1 is agent 0.")
    is_one_way = directed or not all(graph.has_edge(b, a) for a, b in graph.edges())
    simple = nx.empty_graph(len(order), nx.DiGraph if is_one_way else nx.Graph)
    simple.add_edges_from((ids[names[a]], ids[names[b]]) for a, b in graph.edges() if a != b)
    simple.graph.update(names=[] if are_ids and order[0] == 0 else list(map(str, order)), notes=notes)
    return simple


def _in_order(names: Iterable[int | str], where: str) -> list[int | str]:
    spellings: dict[str, int | str] = {}
    for name in names:
        folded = gist(str(name))
        if folded in spellings:
            advice = "Give each agent one name of its own."
            raise BadInput(f"{where} has both {spellings[folded]!r} and {name!r}. {advice}")
        spellings[folded] = name
    numbers = sorted(name for name in spellings.values() if isinstance(name, int))
    if len(numbers) < len(spellings):
        return sorted(spellings.values(), key=natural)
    for expected, number in enumerate(numbers, min(max(numbers[0], 0), 1)):
        if number != expected:
            advice = "Number the agents without gaps, from 0 or from 1."
            raise BadInput(f"{where}: agent {expected} is on no edge, but agent {number} is. {advice}")
    return list(numbers)


def natural(name: int | str) -> list[str]:
    """A key to sort names by: n2 comes before n10."""
    return [re.sub(r"[0-9]+", lambda digits: digits[0].zfill(20), str(name).casefold()), str(name)]
