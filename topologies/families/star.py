from __future__ import annotations

from typing import TYPE_CHECKING

if TYPE_CHECKING:
    import networkx as nx
    from numpy.random import Generator


def star(agents: int, rng: Generator) -> nx.Graph:
    """Agent 0 is joined to every other, and they to nobody else."""
    import networkx as nx

    return nx.star_graph(agents - 1)
