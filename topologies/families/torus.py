from __future__ import annotations

from typing import TYPE_CHECKING, Annotated

from annotated_types import Ge

if TYPE_CHECKING:
    import networkx as nx
    from numpy.random import Generator


def torus(agents: int, rng: Generator, *, rows: Annotated[int, Ge(1)] | None = None) -> nx.Graph:
    """A grid whose opposite sides are joined."""
    from topologies.families.grid import lattice

    return lattice(agents, rows, wrapped=True)
