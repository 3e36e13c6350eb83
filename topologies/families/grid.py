from byzmesh.core import BadInput, Count, Generator, Graph


def grid(agents: int, rng: Generator, *, rows: Count | None = None) -> Graph:
    """A rectangular grid, numbered row by row. Without `rows`, it is as close to a square as N allows."""
    return lattice(agents, rows, wrapped=False)


def lattice(agents: int, rows: int | None, wrapped: bool) -> Graph:
    """A grid, or a torus if it is `wrapped`. Without `rows` it is as near a square as the count allows."""
    import networkx as nx

    if rows is None:
        rows = max(each for each in range(1, agents + 1) if agents % each == 0 and each * each <= agents)
        if rows == 1 and agents > 3:
            raise BadInput(f"{agents} agents fill no rectangle. Change --agents, or give rows=1 for a single row.")
    if agents % rows:
        raise BadInput(f"{agents} agents do not fill {rows} rows. Make --agents a multiple of {rows}.")
    return nx.convert_node_labels_to_integers(nx.grid_2d_graph(rows, agents // rows, wrapped), ordering="sorted")
