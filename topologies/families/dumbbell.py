from byzmesh.core import BadInput, Count, Generator, Graph
from topologies.limits import check_edges


def dumbbell(agents: int, rng: Generator, *, bridges: Count = 1) -> Graph:
    """Two cliques, of the lower and the upper half of the ids, joined by `bridges` edges."""
    import networkx as nx

    if bridges > (half := agents // 2):
        raise BadInput(f"A dumbbell with {bridges} bridge(s) needs {2 * bridges} agents or more. Raise --agents.")
    check_edges((half**2 + (agents - half) ** 2 - agents) / 2 + bridges)
    graph = nx.union(nx.complete_graph(half), nx.complete_graph(range(half, agents)))
    graph.add_edges_from((half - 1 - i, half + i) for i in range(bridges))
    return graph
