from __future__ import annotations

from typing import TYPE_CHECKING

if TYPE_CHECKING:
    import networkx as nx
    from numpy.random import Generator


def complete(agents: int, rng: Generator) -> nx.Graph:
    """Every agent is joined to every other."""
    import networkx as nx

    return nx.complete_graph(agents)
