from typing import Annotated

from annotated_types import Ge

from byzmesh.core import Generator, Graph


def torus(agents: int, rng: Generator, *, rows: Annotated[int, Ge(1)] | None = None) -> Graph:
    """A grid whose opposite sides are joined."""
    from topologies.families.grid import lattice

    return lattice(agents, rows, wrapped=True)
