"""Draw a graph and its Byzantine agents, so that the whole and the honest part are both connected."""

from collections import Counter
from collections.abc import Callable, Collection
from itertools import filterfalse

import networkx as nx
from numpy.random import Generator

from byzmesh.core import BadInput
from byzmesh.core.graphs import without
from topologies.limits import check_edges

DRAWS = 200
MOST_SOURCES = 300
PLACINGS = 50
"""How often attackers are drawn on one graph, before another graph is."""
MOST_DRAWN_EDGES = 10**5
"""Over all the graphs that are drawn in search of a minority."""


def connected_graph(draw: Callable[[], nx.Graph], byzantine: Collection[int], advice: str) -> nx.Graph:
    """The first drawn graph that is connected, and in which each honest agent can reach every other."""
    problem, previous = "", None
    for _ in range(DRAWS):
        graph = draw()
        check_edges(graph.number_of_edges())
        if previous is not None and graph.number_of_edges() and graph.edges == previous.edges:
            continue
        # No path need lead to an attacker, or away from it.
        if cut := _cut(graph.to_undirected(as_view=True) if byzantine and graph.is_directed() else graph):
            problem = problem or f"The graph is not connected: {cut}."
        elif cut := _cut(without(graph, byzantine)):
            problem = (
                f"Without the Byzantine agents {sorted(byzantine)} the honest agents are not connected: "
                f"{cut}. Choose other --byz-ids, or let --byz draw them."
            )
        else:
            return graph
        previous = graph
    raise BadInput(f"{problem} {advice}")


def ranked(graph: nx.Graph, placement: str, rng: Generator) -> list[int]:
    """The agents, in the order in which they turn Byzantine. The seed breaks ties."""
    order: list[int] = rng.permutation(len(graph)).tolist()
    if placement in ("minority", "random"):
        return order
    if placement == "hubs":
        scores = dict(graph.degree)
    else:
        sampled = MOST_SOURCES if len(graph) > MOST_SOURCES else None
        scores = nx.betweenness_centrality(graph, k=sampled, seed=int(rng.integers(2**63)))
    return sorted(order, key=lambda n: -round(scores[n], 9))


def place(graph: nx.Graph, count: int, order: list[int]) -> list[int]:
    """The first `count` agents of `order`, passing over any whose loss would split the rest.

    A connected, undirected graph always has such an agent, so this ends even on a ring, where blind redraws
    would not. For one seed, a larger count only adds agents.
    """
    rest, cuts, left = graph.copy(), set[int](), list(order)
    for placed in range(count):
        for node in filterfalse(cuts.__contains__, left):
            sides = _sides(rest, node)
            if _remove_if_spare(rest, node):
                break
            cuts.update(_cut_nodes(rest, node))
        else:
            raise BadInput(
                f"This directed graph has room for {placed} Byzantine agent(s): with another, some honest agents "
                "could not reach the others. Use a denser --topology, or lower --byz."
            )
        left.remove(node)
        # An agent stays a cut node, unless all that it cut off has just been taken.
        cuts.difference_update(*(side for side in sides if len(side) == 1))
    return sorted(set(graph) - set(rest))


def in_minority(
    graph: nx.Graph, byzantine: list[int], redraw: Callable[[], nx.Graph], rng: Generator | None
) -> tuple[nx.Graph, list[int]]:
    """A graph and attackers under which every honest agent has d ≥ 2f + 1, or else those that were given.

    The attackers are drawn anew with `rng`, and stay without it. Only if that fails is the graph drawn anew too.
    """
    if _is_minority(graph, byzantine):
        return graph, byzantine
    candidate = graph
    for _ in range(min(DRAWS, 1 + MOST_DRAWN_EDGES // max(1, graph.number_of_edges()))):
        drawn = (ranked(candidate, "random", rng)[: len(byzantine)] for _ in range(PLACINGS)) if rng else [byzantine]
        for places in drawn:
            if _is_minority(candidate, places) and not _cut(without(candidate, places)):
                return candidate, sorted(places)
        try:
            fresh = redraw()
        except BadInput:  # connected graphs are rare in this family
            break
        if len(fresh) != len(graph) or fresh.edges == candidate.edges:
            break
        candidate = fresh
    return graph, byzantine


def _is_minority(graph: nx.Graph, byzantine: list[int]) -> bool:
    heard = graph.pred if graph.is_directed() else graph.adj
    threats = Counter(n for attacker in byzantine for n in graph.adj[attacker])
    return all(len(heard[n]) >= 2 * threats[n] + 1 for n in threats.keys() - byzantine)


def _sides(graph: nx.Graph, node: int) -> tuple[list[int], list[int]]:
    """Those whom an agent hears, and those who hear it."""
    return list((graph.pred if graph.is_directed() else graph.adj)[node]), list(graph.adj[node])


def _remove_if_spare(graph: nx.Graph, node: int) -> bool:
    """It is spare if every path through it has a detour. That search mostly ends nearby, however large the graph."""
    before, after = _sides(graph, node)
    graph.remove_node(node)
    detours = [(n, after[0]) for n in before] + [(after[0], n) for n in after if graph.is_directed()]
    if all(graph.has_edge(*ends) or nx.has_path(graph, *ends) for ends in detours):
        return True
    graph.add_edges_from([*((n, node) for n in before), *((node, n) for n in after)])
    return False


def _cut_nodes(graph: nx.Graph, known: int) -> set[int]:
    """All whose loss would split the rest. In a directed graph they dominate paths from or to any one of them."""
    if not graph.is_directed():
        return set(nx.articulation_points(graph))
    return {n for way in (graph, graph.reverse(copy=False)) for n in nx.immediate_dominators(way, known).values()}


def _cut(graph: nx.Graph) -> str:
    """Empty if every agent can reach every other."""
    first = min(graph)
    if unreached := set(graph) - nx.descendants(graph, first) - {first}:
        return f"no path leads from agent {first} to agent {min(unreached)}"
    if graph.is_directed() and (unheard := set(graph) - nx.ancestors(graph, first) - {first}):
        return f"no path leads from agent {min(unheard)} to agent {first}"
    return ""
