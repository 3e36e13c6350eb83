from byzmesh.core import BadInput, Generator, Graph


def hypercube(agents: int, rng: Generator) -> Graph:
    """Two agents are joined if their ids differ in one bit. N must be a power of two."""
    import networkx as nx

    bits = agents.bit_length() - 1
    if agents != (below := 2**bits):
        raise BadInput(f"A hypercube needs a power of two, not {agents}. Use --agents {below} or {2 * below}.")
    graph = nx.empty_graph(agents)
    graph.add_edges_from((n, n ^ 2**bit) for n in range(agents) for bit in range(bits))
    return graph
