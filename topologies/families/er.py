from byzmesh.core import Generator, Graph, PositiveShare


def er(agents: int, rng: Generator, *, p: PositiveShare = 0.7) -> Graph:
    """Erdős–Rényi: each pair of agents is joined with probability p."""
    import networkx as nx
    import numpy as np

    # One uniform number per pair, so that for one seed a larger p only adds edges.
    joined = np.argwhere(np.triu(rng.random((agents, agents)) < p, k=1))
    graph = nx.empty_graph(agents)
    graph.add_edges_from(joined.tolist())
    return graph
