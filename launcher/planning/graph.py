"""Draw the graphs and the roles."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import cache, partial
from itertools import cycle
from pathlib import Path

import networkx as nx
from numpy.random import Generator

from attacks.registry import ATTACKS
from byzmesh.core import BadInput
from byzmesh.core.graphs import edges_of, graph_of, without
from byzmesh.core.plugins import Choice, choose, is_path, with_options
from byzmesh.core.settings import RunSettings
from byzmesh.core.streams import stream
from byzmesh.runlog.records import Edges, Plan, Rewiring
from launcher.config.experiment import Experiment
from launcher.planning.neighbourhoods import Neighbourhoods, traits
from topologies.files import read_graph
from topologies.placement import connected_graph, place, ranked
from topologies.registry import TOPOLOGIES
from topologies.rewiring import relabelled

DEFAULT_AGENTS = 10
MOST_EDGES = 10**6


@dataclass
class DrawnGraph:
    agents: int
    neighbourhoods: Neighbourhoods
    """In the first graph."""
    names: list[str]
    rewiring: Rewiring | None
    warnings: list[str]

    @property
    def max_drift(self) -> int:
        """Twice one agent's eccentricity bounds the diameter. Where the graph changes, only the agents' number does."""
        neighbourhoods = self.neighbourhoods
        if self.rewiring:
            return len(neighbourhoods.honest) + 2
        distances = nx.single_source_shortest_path_length(
            without(neighbourhoods.graph, neighbourhoods.attacks), neighbourhoods.honest[0]
        )
        return int(2 * max(distances.values()) + 2)

    @property
    def every_edge(self) -> Edges:
        return self.rewiring.every_edge if self.rewiring else self.neighbourhoods.edges


def draw_graph(experiment: Experiment) -> DrawnGraph:
    topology, seed = choose(TOPOLOGIES, experiment.topology), experiment.seed
    if topology.name == "er":
        topology = with_options(topology, p=experiment.p)
    graph = _first_graph(experiment, topology)
    order = ranked(graph, "random" if experiment.byz_ids else experiment.placement, stream(seed, "placement"))
    byzantine = sorted(experiment.byz_ids or place(graph, experiment.byz or 0, order))
    attacks = _deal_attacks(experiment, byzantine, sorted(set(graph) - set(byzantine)))
    warnings = [f"The graph: {note}" for note in graph.graph.get("notes", ())]
    passed = sorted(set(order[: len(byzantine)]) - set(byzantine))
    if passed and experiment.placement != "random" and not experiment.byz_ids:
        warnings.append(
            f"--placement {experiment.placement} passed over agent {passed[0]}: without it the honest agents "
            "would not be connected."
        )
    neighbourhoods = Neighbourhoods(graph, attacks, experiment.tolerance, experiment.knowledge)
    drawn = DrawnGraph(len(graph), neighbourhoods, graph.graph.get("names", []), None, warnings)
    if experiment.rewire:
        family = None if is_path(TOPOLOGIES, topology.name) else topology
        first = Rewiring(experiment.rewire, family, [edges_of(graph)])
        drawn.rewiring = _redrawn(first, experiment, byzantine, len(graph))
    return drawn


def rewired_to_the_end(plan: Plan) -> Plan:
    """Draw the graphs that an extended run still lacks."""
    if plan.rewiring is None:
        return plan
    return replace(plan, rewiring=_redrawn(plan.rewiring, plan.settings, plan.byzantine, len(plan.agents)))


def _first_graph(experiment: Experiment, topology: Choice) -> nx.Graph:
    advice = (
        f"No draw with p = {experiment.p:g} did better: raise --p."
        if topology.name == "er"
        else "Use a denser --topology."
    )
    if is_path(TOPOLOGIES, topology.name):
        draw, advice = cache(partial(read_graph, Path(topology.name))), f"Add edges to {topology.name}."
    else:
        draw = partial(TOPOLOGIES.bind(topology), experiment.agents or DEFAULT_AGENTS, stream(experiment.seed, "graph"))  # type: ignore[assignment]

    def counted() -> nx.Graph:
        if experiment.agents not in (None, len(graph := draw())):
            raise BadInput(
                f"--agents is {experiment.agents}, but {topology.name} has {len(graph)}. Leave --agents out."
            )
        experiment.check_counts(len(graph))
        return graph

    return connected_graph(counted, experiment.byz_ids or (), advice)


def _redrawn(rewiring: Rewiring, experiment: RunSettings, byzantine: list[int], agents: int) -> Rewiring:
    count = -(-experiment.rounds // rewiring.every)
    if count * max(1, len(rewiring.graphs[0])) > MOST_EDGES:
        raise BadInput(f"{count:,} graphs of this size would have over {MOST_EDGES:,} edges in all. Raise --rewire.")

    def later() -> Iterator[Edges]:
        for index in range(len(rewiring.graphs), count):
            rng = stream(experiment.seed, "rewire", index)
            graph, places = _another(rewiring, experiment.placement, byzantine, agents, rng)
            yield edges_of(relabelled(graph, places, byzantine, rng))

    return replace(rewiring, graphs=[*rewiring.graphs, *later()])


def _another(
    rewiring: Rewiring, placement: str, byzantine: list[int], agents: int, rng: Generator
) -> tuple[nx.Graph, list[int]]:
    """A graph of the same kind, and the attackers' places in it. A shape that never changes keeps those."""
    graph = graph_of(agents, rewiring.graphs[0])
    if rewiring.family:
        drawn = connected_graph(partial(TOPOLOGIES.bind(rewiring.family), agents, rng), (), "Use a denser --topology.")
        if len(drawn) != agents:
            raise BadInput(f"{rewiring.family.name} gave {len(drawn)} agents after {agents}. Keep their number fixed.")
        if not nx.utils.edges_equal(drawn.edges, graph.edges):
            return drawn, place(drawn, len(byzantine), ranked(drawn, placement, rng))
    return graph, byzantine


def _deal_attacks(experiment: Experiment, byzantine: list[int], honest: list[int]) -> dict[int, Choice]:
    if not byzantine:
        return {}
    choices = [_with_target(choose(ATTACKS, text), honest, experiment.seed) for text in experiment.attack]
    if len(choices) > len(byzantine):
        raise BadInput(f"{len(choices)} attacks need at least as many Byzantine agents. Raise --byz, or drop one.")
    return dict(zip(byzantine, cycle(choices)))


def _with_target(attack: Choice, honest: list[int], seed: int) -> Choice:
    if traits(attack).sees != "target":
        return attack
    target = attack.options.get("target", honest[stream(seed, "target").integers(len(honest))])
    if target not in honest:
        raise BadInput(f"The target of {attack} is not an honest agent. Choose one of {honest[:20]}.")
    return with_options(attack, target=target)
