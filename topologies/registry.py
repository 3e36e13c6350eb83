"""The registry of graph families, and the checks around a user's own."""

from typing import Any

from byzmesh.core.plugins import Call, Contract, Registry


def _checked(call: Call, agents: int, rng: Any) -> Any:
    import networkx as nx

    from topologies.numbering import numbered

    graph = call.seeded(int(rng.integers(2**63)), agents, rng)
    if not isinstance(graph, nx.Graph):
        raise call.wrong(graph, "a networkx Graph")
    return numbered(graph, f"The topology {call.name}")


def _file_options(*, header: bool | None = None) -> None:
    """Those of `read_graph`, which is not imported here because that would import networkx."""


_CONTRACT = Contract(("agents", "rng"), _checked, is_ready=lambda thing: not callable(thing))
TOPOLOGIES = Registry("topology", "topologies.families", _CONTRACT, parser_of=lambda path: _file_options)
