from byzmesh.core import BadInput, Generator, Graph
from topologies.limits import check_edges


def two_castle(agents: int, rng: Generator) -> Graph:
    """A complete graph of 2k agents, without the edges between i and i + k."""
    import networkx as nx

    if agents % 2 or agents < 4:
        raise BadInput(f"two-castle cannot have {agents} agents. Make --agents even, and 4 or more.")
    check_edges(agents * (agents - 2) / 2)
    graph = nx.complete_graph(agents)
    graph.remove_edges_from((n, n + agents // 2) for n in range(agents // 2))
    return graph
