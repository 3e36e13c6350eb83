from typing import Annotated

from annotated_types import Ge

from byzmesh.core import BadInput, Generator, Graph, Share
from topologies.limits import check_edges


def small_world(agents: int, rng: Generator, *, degree: Annotated[int, Ge(2)] = 4, shortcuts: Share = 0.2) -> Graph:
    """Watts–Strogatz: a ring lattice of even `degree`, each edge of which is rewired with probability `shortcuts`."""
    import networkx as nx

    if degree % 2 or degree >= agents:
        raise BadInput(f"small-world cannot have degree {degree}. Make it even, and below --agents.")
    check_edges(agents * degree / 2)
    return nx.watts_strogatz_graph(agents, degree, shortcuts, int(rng.integers(2**63)))
