"""launch --topology examples/my_topology.py:my_topology --agents 12"""

import networkx as nx


def my_topology(agents, rng, *, clique: int = 4):
    """Cliques on a ring."""
    return nx.ring_of_cliques(agents // clique, clique)
