from typing import Annotated

from annotated_types import Ge

from byzmesh.core import Generator, Graph
from topologies import GraphError


def dumbbell(agents: int, rng: Generator, *, bridges: Annotated[int, Ge(1)] = 1) -> Graph:
    """Two cliques, of the lower and the upper half of the ids, joined by that many edges."""
    import networkx as nx

    if bridges > (half := agents // 2):
        raise GraphError(f"A dumbbell with {bridges} bridge(s) needs {2 * bridges} agents or more. Raise --agents.")
    graph = nx.union(nx.complete_graph(half), nx.complete_graph(range(half, agents)))
    graph.add_edges_from((half - 1 - i, half + i) for i in range(bridges))
    return graph
