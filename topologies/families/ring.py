from __future__ import annotations

from typing import TYPE_CHECKING

if TYPE_CHECKING:
    import networkx as nx
    from numpy.random import Generator


def ring(agents: int, rng: Generator) -> nx.Graph:
    """Agent i is joined to i − 1 and i + 1, and the last to the first."""
    import networkx as nx

    return nx.cycle_graph(agents) if agents > 2 else nx.path_graph(agents)
