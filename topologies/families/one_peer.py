from byzmesh.core import Generator, Graph


def one_peer(agents: int, rng: Generator) -> Graph:
    """In round k, agent i sends to i + 2^(k mod ⌈log₂N⌉) only.

    If N is a power of two, log₂N rounds give the exact mean (Assran, Loizou, Ballas and Rabbat, 2019; Ying et al.,
    2021). The graph holds the edges of all rounds.
    """
    import networkx as nx

    graph = nx.empty_graph(agents, nx.DiGraph)
    graph.add_edges_from((i, (i + 2**bit) % agents) for i in graph for bit in range((agents - 1).bit_length()))
    graph.graph["takes turns"] = True
    return graph
