from __future__ import annotations

from typing import TYPE_CHECKING, Annotated

from annotated_types import Ge

from topologies import GraphError

if TYPE_CHECKING:
    import networkx as nx
    from numpy.random import Generator


def scale_free(agents: int, rng: Generator, *, links: Annotated[int, Ge(1)] = 2) -> nx.Graph:
    """Barabási–Albert: each new agent joins that many earlier ones, preferring those of high degree."""
    import networkx as nx

    if links >= agents:
        raise GraphError(f"scale-free cannot give {links} links to each of {agents} agents. Keep links below --agents.")
    return nx.barabasi_albert_graph(agents, links, int(rng.integers(2**63)))
