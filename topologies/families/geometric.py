from byzmesh.core import Generator, Graph, Positive


def geometric(agents: int, rng: Generator, *, radius: Positive | None = None) -> Graph:
    """Random points in the unit square, joined within a radius: by default √(ln N/N), which mostly connects them."""
    import networkx as nx
    import numpy as np

    points = dict(enumerate(rng.random((agents, 2))))
    return nx.random_geometric_graph(agents, radius or float(np.sqrt(np.log(agents) / agents)), pos=points)
