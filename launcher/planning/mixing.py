"""Settle the mixing weights, and who is heard in which round."""

from pathlib import Path

import networkx as nx

from byzmesh.core import BadInput
from byzmesh.core.mixing import Mixing
from byzmesh.core.peer_sampling import PeerSampling
from launcher.config.experiment import Experiment


def mixing_of(given: Experiment, graph: nx.Graph) -> Mixing:
    """Refuses weights that have no meaning for this graph."""
    takes_turns = graph.graph.get("takes turns", False)
    if takes_turns and (flag := "--peers" if given.peers else "--rewire" if given.rewire else None):
        raise BadInput(f"{given.topology} has its own order of neighbours, which {flag} would undo. Leave that out.")
    if takes_turns or given.peers:
        if given.weights not in (None, "uniform"):
            cause = "--peers" if given.peers else given.topology
            raise BadInput(f"Under {cause}, an agent weighs itself and those it hears alike. Leave --weights out.")
        return Mixing("uniform", PeerSampling(len(graph), given.peers, given.seed, given.rounds))
    if isinstance(given.weights, Path):
        from topologies.files.weights import read_weights

        if given.rewire:
            raise BadInput(f"{given.weights} fits one graph, and --rewire draws others. Leave one of them out.")
        return Mixing(read_weights(given.weights, graph))
    if graph.is_directed() and given.weights == "metropolis":
        raise BadInput("Metropolis weights need links that work both ways. Use --weights uniform, lazy or a file.")
    return Mixing(given.weights or ("uniform" if graph.is_directed() else "metropolis"))
