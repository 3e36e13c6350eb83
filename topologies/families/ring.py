from byzmesh.core import Generator, Graph


def ring(agents: int, rng: Generator) -> Graph:
    """Agent i is joined to i − 1 and i + 1, and the last to the first."""
    import networkx as nx

    return nx.cycle_graph(agents) if agents > 2 else nx.path_graph(agents)
