from typing import Annotated

from annotated_types import Ge

from byzmesh.core import Generator, Graph
from topologies.families.grid import lattice


def torus(agents: int, rng: Generator, *, rows: Annotated[int, Ge(1)] | None = None) -> Graph:
    """A grid whose opposite sides are joined."""
    return lattice(agents, rows, wrapped=True)
