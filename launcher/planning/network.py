"""Draw the graph, the roles, the weights and the taps."""

from __future__ import annotations

from dataclasses import dataclass, replace
from functools import cached_property, partial
from itertools import cycle
from pathlib import Path

import networkx as nx

from agent.catalogue import ATTACKS, TOPOLOGIES, Choice
from agent.errors import BadInput
from agent.streams import stream
from attacks.context import Traits
from launcher.components import choose, options
from launcher.experiment import Experiment
from runlog.plan import Seat
from topologies import GraphError
from topologies.edgelist import read_edgelist
from topologies.placement import connected_graph, place, without
from topologies.weights import Weights, metropolis, spectral_gap

DEFAULT_AGENTS = 10


@dataclass
class Network:
    experiment: Experiment
    agents: int
    graph: nx.Graph
    """Without the agents that are absent."""
    attacks: dict[int, Choice]
    warnings: list[str]

    @cached_property
    def honest(self) -> list[int]:
        return [n for n in range(self.agents) if n not in self.attacks]

    @cached_property
    def weights(self) -> Weights:
        return metropolis(self.graph)

    @property
    def edges(self) -> list[tuple[int, int]]:
        return sorted((min(edge), max(edge)) for edge in self.graph.edges)

    @property
    def spectral_gap(self) -> float:
        return spectral_gap(self.weights, self.honest)

    @property
    def reach(self) -> int:
        """Twice one agent's eccentricity bounds the diameter, at the cost of a single search."""
        distances = nx.single_source_shortest_path_length(without(self.graph, self.attacks), self.honest[0])
        return int(2 * max(distances.values()) + 2)

    def seat(self, n: int, class_counts: list[int]) -> Seat:
        weights = self.weights.get(n, {})
        if n in self.attacks:
            attack, tapped = self.attacks[n], self._tapped(n)
            return Seat(
                n, "byzantine", attack, n in self.graph, weights, 0, tapped, class_counts, traits(attack).on_wire
            )
        return Seat(n, "honest", None, True, weights, self._tolerances[n], [], class_counts)

    @cached_property
    def _tolerances(self) -> dict[int, int]:
        exact = {n: sum(m in self.attacks for m in self.graph[n]) for n in self.honest}
        if (b := self.experiment.tolerance) == "exact":
            return exact
        return dict.fromkeys(exact, b if isinstance(b, int) else max(exact.values()))

    def _tapped(self, attacker: int) -> list[int]:
        if self.experiment.knowledge == "local" or attacker not in self.graph:
            return []
        victims = [m for m in self.graph[attacker] if m not in self.attacks]
        needed = {m for victim in victims for m in needs(self.attacks[attacker], list(self.graph[victim]))}
        return sorted(needed - set(victims) - set(self.attacks))


def needs(attack: Choice, neighbourhood: list[int]) -> list[int]:
    """The agents besides the victim whose models the attack works from."""
    sees = traits(attack).sees
    return neighbourhood if sees == "neighbourhood" else [attack.options["target"]] if sees == "target" else []


def traits(attack: Choice) -> Traits:
    return Traits.of(ATTACKS.function(attack.name))


def draw_network(experiment: Experiment) -> Network:
    try:
        graph = _draw_graph(experiment)
    except GraphError as error:
        raise BadInput(str(error)) from None
    byzantine = sorted(experiment.byz_ids or place(graph, experiment.byz or 0, stream(experiment.seed, "placement")))
    honest = sorted(set(graph) - set(byzantine))
    choices = (
        [_with_target(choose(ATTACKS, text), honest, experiment.seed) for text in experiment.attack]
        if byzantine
        else []
    )
    if len(choices) > len(byzantine):
        raise BadInput(f"{len(choices)} attacks need at least as many Byzantine agents. Raise --byz, or drop one.")
    attacks = dict(zip(byzantine, cycle(choices)))
    absent = [n for n, attack in attacks.items() if not traits(attack).takes_part]
    warnings = ["The graph file counts agents from 1. Here they count from 0: its agent 1 is agent 0."]
    return Network(experiment, len(graph), without(graph, absent), attacks, warnings * graph.graph.get("first_id", 0))


def _draw_graph(experiment: Experiment) -> nx.Graph:
    choice, named = choose(TOPOLOGIES, experiment.topology), experiment.byz_ids or ()
    if choice.name not in TOPOLOGIES.functions:
        graph = read_edgelist(Path(choice.name))
        if experiment.agents not in (None, len(graph)):
            raise BadInput(f"--agents is {experiment.agents}, but {choice.name} has {len(graph)}. Leave --agents out.")
        experiment.check_counts(len(graph))
        return connected_graph(lambda: graph, named, f"Add edges to {choice.name}.")
    agents = experiment.agents or DEFAULT_AGENTS
    experiment.check_counts(agents)
    advice = "Use a denser --topology."
    if "p" in options(TOPOLOGIES, choice.name):
        choice = replace(choice, options={**choice.options, "p": experiment.p})
        advice = f"No draw with p = {experiment.p:g} did better: raise --p."
    return connected_graph(partial(TOPOLOGIES.bind(choice), agents, stream(experiment.seed, "graph")), named, advice)


def _with_target(attack: Choice, honest: list[int], seed: int) -> Choice:
    if traits(attack).sees != "target":
        return attack
    target = attack.options.get("target", honest[stream(seed, "target").integers(len(honest))])
    if target not in honest:
        raise BadInput(f"The target of {attack} is not an honest agent. Choose one of {honest[:20]}.")
    return replace(attack, options={**attack.options, "target": target})
