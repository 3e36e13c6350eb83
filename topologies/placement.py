"""Draw a graph and its Byzantine agents, so that the whole and the honest part are both connected."""

from collections.abc import Callable, Collection

import networkx as nx
from numpy.random import Generator

from byzmesh.core import BadInput
from byzmesh.core.graphs import without

DRAWS = 200
MOST_SOURCES = 300


def connected_graph(draw: Callable[[], nx.Graph], byzantine: Collection[int], advice: str) -> nx.Graph:
    """The first drawn graph that is connected, with and without the `byzantine` agents."""
    problem, previous = "", None
    for _ in range(DRAWS):
        graph = draw()
        if previous is not None and graph.number_of_edges() and graph.edges == previous.edges:
            continue
        if not nx.is_connected(graph):
            problem = problem or f"The graph is not connected: {_cut(graph)}."
        elif not nx.is_connected(honest := without(graph, byzantine)):
            problem = (
                f"Without the Byzantine agents {sorted(byzantine)} the honest agents are not connected: "
                f"{_cut(honest)}. Choose other --byz-ids, or let --byz draw them."
            )
        else:
            return graph
        previous = graph
    raise BadInput(f"{problem} {advice}")


def ranked(graph: nx.Graph, placement: str, rng: Generator) -> list[int]:
    """The agents, in the order in which they turn Byzantine. The seed breaks ties."""
    order: list[int] = rng.permutation(len(graph)).tolist()
    if placement == "random":
        return order
    if placement == "hubs":
        scores = dict(graph.degree)
    else:
        sampled = MOST_SOURCES if len(graph) > MOST_SOURCES else None
        scores = nx.betweenness_centrality(graph, k=sampled, seed=int(rng.integers(2**63)))
    return sorted(order, key=lambda n: -round(scores[n], 9))


def place(graph: nx.Graph, count: int, order: list[int]) -> list[int]:
    """The first `count` agents of `order`, passing over any whose loss would split the rest.

    A connected graph always has such an agent, so this ends even on a ring, where blind redraws
    would not. For one seed, a larger count only adds agents.
    """
    rest = graph.copy()
    for _ in range(count):
        cuts = set(nx.articulation_points(rest))
        rest.remove_node(next(node for node in order if node in rest and node not in cuts))
    return sorted(set(graph) - set(rest))


def _cut(graph: nx.Graph) -> str:
    first, second = sorted(min(part) for part in nx.connected_components(graph))[:2]
    return f"no path leads from agent {first} to agent {second}"
