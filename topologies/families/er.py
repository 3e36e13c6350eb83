from __future__ import annotations

from typing import TYPE_CHECKING, Annotated

from annotated_types import Gt, Le

if TYPE_CHECKING:
    import networkx as nx
    from numpy.random import Generator


def er(agents: int, rng: Generator, *, p: Annotated[float, Gt(0), Le(1)] = 0.7) -> nx.Graph:
    """Erdős–Rényi: each pair of agents is joined with probability p."""
    import networkx as nx
    import numpy as np

    # One uniform number per pair, so that for one seed a larger p only adds edges.
    joined = np.argwhere(np.triu(rng.random((agents, agents)) < p, k=1))
    graph = nx.empty_graph(agents)
    graph.add_edges_from(joined.tolist())
    return graph
