from byzmesh.core import Generator, Graph


def exponential(agents: int, rng: Generator) -> Graph:
    """Agent i is joined to i ± 1, i ± 2, i ± 4 and so on, around a circle."""
    import networkx as nx

    return nx.circulant_graph(agents, [2**bit for bit in range((agents - 1).bit_length())])
