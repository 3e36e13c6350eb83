from byzmesh.core import Generator, Graph, Positive
from topologies.limits import check_edges


def geometric(agents: int, rng: Generator, *, radius: Positive | None = None) -> Graph:
    """Random points in the unit square, joined if within `radius`. The default, √(ln N/N), mostly connects them."""
    import networkx as nx
    import numpy as np
    from scipy.spatial import KDTree

    points, radius = rng.random((agents, 2)), radius or float(np.sqrt(np.log(agents) / agents))
    check_edges((KDTree(points).count_neighbors(KDTree(points), radius) - agents) / 2)
    return nx.random_geometric_graph(agents, radius, pos=dict(enumerate(points)))
