"""A graph as a plan stores it, and back."""

from collections.abc import Collection, Iterable

import networkx as nx


def edges_of(graph: nx.Graph) -> list[tuple[int, int]]:
    """Sorted, each with its lower end first."""
    return sorted((min(edge), max(edge)) for edge in graph.edges)


def graph_of(agents: int, edges: Iterable[tuple[int, int]]) -> nx.Graph:
    """Agents that are on no edge are in it too."""
    graph = nx.empty_graph(agents)
    graph.add_edges_from(edges)
    return graph


def without(graph: nx.Graph, agents: Collection[int]) -> nx.Graph:
    """A copy that lacks these agents."""
    rest = graph.copy()
    rest.remove_nodes_from(agents)
    return rest
