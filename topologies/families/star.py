from byzmesh.core import Generator, Graph


def star(agents: int, rng: Generator) -> Graph:
    """Agent 0 is joined to every other, and they to nobody else."""
    import networkx as nx

    return nx.star_graph(agents - 1)
