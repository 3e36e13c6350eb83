from byzmesh.core import Generator, Graph


def complete(agents: int, rng: Generator) -> Graph:
    """Every agent is joined to every other."""
    import networkx as nx

    return nx.complete_graph(agents)
