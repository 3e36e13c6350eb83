from byzmesh.core import Count, Generator, Graph
from topologies.families.grid import lattice


def torus(agents: int, rng: Generator, *, rows: Count | None = None) -> Graph:
    """A grid whose opposite sides are joined."""
    return lattice(agents, rows, wrapped=True)
