"""A later graph of a run whose graph changes."""

from collections.abc import Collection

import networkx as nx
from numpy.random import Generator


def relabelled(graph: nx.Graph, places: Collection[int], byzantine: Collection[int], rng: Generator) -> nx.Graph:
    """Deal the `byzantine` agents over these `places` of a graph, and the honest ones over the rest.

    So a family without randomness changes too, and the honest agents stay connected.
    """
    numbers: dict[int, int] = {}
    for spots, agents in ((set(places), set(byzantine)), (set(graph) - set(places), set(graph) - set(byzantine))):
        numbers |= dict(zip(sorted(spots), rng.permutation(sorted(agents)).tolist(), strict=True))
    return nx.relabel_nodes(graph, numbers)
