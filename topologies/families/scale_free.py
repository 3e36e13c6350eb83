from byzmesh.core import BadInput, Count, Generator, Graph
from topologies.limits import check_edges


def scale_free(agents: int, rng: Generator, *, links: Count = 2) -> Graph:
    """Barabási–Albert: each new agent joins `links` earlier ones, preferring those of high degree."""
    import networkx as nx

    if links >= agents:
        raise BadInput(f"scale-free cannot give {links} links to each of {agents} agents. Keep links below --agents.")
    check_edges((agents - links) * links)
    return nx.barabasi_albert_graph(agents, links, int(rng.integers(2**63)))
