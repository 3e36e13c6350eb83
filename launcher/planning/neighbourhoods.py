"""What follows from a graph and the roles: weights, tolerances and taps."""

import math
from collections.abc import Iterator
from functools import cached_property

import networkx as nx

from attacks.context import Traits
from attacks.registry import ATTACKS
from byzmesh.core.graphs import edges_of, graph_of, without
from byzmesh.core.mixing import fiedler, metropolis, mixing_matrix, spectral_gap
from byzmesh.core.plugins import Choice
from byzmesh.runlog.records import AgentPlan, Edges, Plan


class Neighbourhoods:
    """The agents in one graph, as it is in round k."""

    def __init__(
        self, graph: nx.Graph, attacks: dict[int, Choice], tolerance: int | str | None, knowledge: str, k: int = 0
    ) -> None:
        self.attacks, self._knowledge = attacks, knowledge
        self.honest = sorted(set(graph) - set(attacks))
        self.graph = without(graph, [n for n, attack in attacks.items() if leaves_at(attack) <= k])
        self.weights = metropolis(self.graph)
        self.hostile = {n: [m for m in self.weights[n] if m in attacks] for n in self.honest}
        """Each honest agent's Byzantine neighbours."""
        self.tolerances = exact = {n: len(hostile) for n, hostile in self.hostile.items()}
        if tolerance != "exact":
            self.tolerances = dict.fromkeys(exact, tolerance if isinstance(tolerance, int) else max(exact.values()))

    @property
    def edges(self) -> Edges:
        """The edges among the agents that are present."""
        return edges_of(self.graph)

    @property
    def spectral_gap(self) -> float:
        """The spectral gap λ of the mixing matrix among the honest agents."""
        return max(0.0, spectral_gap(mixing_matrix(self.weights, self.honest)))

    @cached_property
    def fiedler(self) -> dict[int, float]:
        """Each honest agent's entry in the Fiedler vector, whose signs cut the graph at its bottleneck."""
        return fiedler(self.weights, self.honest)

    @cached_property
    def tapped(self) -> dict[int, list[int]]:
        """By attacker: the honest agents that it hears without being their neighbour."""
        return {n: self._needed(n) if self._knowledge != "local" and n in self.graph else [] for n in self.attacks}

    def plan_of(self, n: int, class_counts: list[int]) -> AgentPlan:
        """Agent n's entry in the plan, given how many samples of each class it holds."""
        weights = self.weights.get(n, {})
        if not (attack := self.attacks.get(n)):
            return AgentPlan(n, "honest", None, True, weights, self.tolerances[n], [], class_counts)
        present, on_wire = n in self.graph, traits(attack).on_wire
        leaves = None if traits(attack).takes_part else int(leaves_at(attack))
        return AgentPlan(n, "byzantine", attack, present, weights, 0, self.tapped[n], class_counts, on_wire, leaves)

    def _needed(self, attacker: int) -> list[int]:
        attack, victims = self.attacks[attacker], [m for m in self.graph[attacker] if m not in self.attacks]
        needed = {
            "victim": [],
            "neighbourhood": [m for victim in victims for m in self.graph[victim]],
            "target": [attack.options.get("target", attacker)],
            "all": self.honest,
        }[traits(attack).sees]
        return sorted(set(needed) - set(victims) - set(self.attacks)) if victims else []


def neighbourhoods_by_round(plan: Plan) -> Iterator[tuple[int, Neighbourhoods]]:
    """Each with its first round. The graph changes when it is redrawn, and when an attacker leaves it."""
    attacks = {agent.id: agent.attack for agent in plan.agents if agent.attack}
    leavings = {int(k) for attack in attacks.values() if (k := leaves_at(attack)) < plan.rounds}
    tolerance = plan.settings.tolerance if "tolerance" not in plan.derived else None
    for k in sorted({*range(0, plan.rounds, plan.rewiring.every if plan.rewiring else plan.rounds), *leavings}):
        graph = graph_of(len(plan.agents), plan.edges_at(k))
        yield k, Neighbourhoods(graph, attacks, tolerance, plan.settings.knowledge, k)


def traits(attack: Choice) -> Traits:
    """What an attack declares about itself, such as what it has to see."""
    return Traits.of(ATTACKS.of(attack))


def leaves_at(attack: Choice) -> float:
    """The round from which an attacker is absent: infinity for one that takes part."""
    return math.inf if traits(attack).takes_part else int(attack.options.get("start", 0))
