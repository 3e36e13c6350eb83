from __future__ import annotations

from typing import TYPE_CHECKING

if TYPE_CHECKING:
    import networkx as nx
    from numpy.random import Generator


def exponential(agents: int, rng: Generator) -> nx.Graph:
    """Agent i is joined to i ± 1, i ± 2, i ± 4 and so on, around a circle."""
    import networkx as nx

    return nx.circulant_graph(agents, [2**bit for bit in range((agents - 1).bit_length())])
