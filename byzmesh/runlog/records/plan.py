"""The record of what was drawn for a run: plan.json."""

from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any, Literal

from pydantic import with_config

from byzmesh.algorithms.messages import Profile
from byzmesh.core.files import STORED
from byzmesh.core.plugins import Choice
from byzmesh.core.settings import Settings
from byzmesh.data.dataset import Task

Edges = list[tuple[int, int]]


@dataclass(frozen=True)
class AgentPlan:
    """One agent's place in the run."""

    id: int
    role: Literal["honest", "byzantine"]
    attack: Choice | None
    present: bool
    """False under the `absent` control."""
    weights: dict[int, float]
    """The weight on each neighbour, in id order. The rest is the agent's own."""
    tolerance: int
    tapped: list[int]
    """Honest agents that send to this attacker without being its neighbours."""
    class_counts: list[int]
    on_wire: bool = False
    """Its attack breaks the protocol on purpose."""
    leaves_at: int | None = None
    """The round from which it is absent."""

    @property
    def samples(self) -> int:
        """The size of its shard."""
        return sum(self.class_counts)


@dataclass(frozen=True)
class Data:
    """Enough to find the same data again, and to know that it is the same."""

    choice: Choice
    name: str
    folder: str | None
    split: str
    fingerprint: str
    task: Task
    class_names: list[str]
    test_counts: list[int]
    item_bytes: int
    """Per stored feature."""
    wanted: int
    """How many training samples were asked for, which sets the size of synthetic data."""


@dataclass(frozen=True)
class Rewiring:
    """The graphs of a run whose graph changes every so many rounds."""

    every: int
    family: Choice | None
    """None for a graph from a file."""
    graphs: list[Edges]
    """One for each `every` rounds, absent agents included."""

    @property
    def every_edge(self) -> Edges:
        """The edges that are in any of the graphs."""
        return sorted({edge for edges in self.graphs for edge in edges})


@with_config(STORED)
@dataclass(frozen=True)
class Plan:
    """The agents' weights, the edges and λ are those of the first graph."""

    settings: Settings
    """Every setting of the experiment, with the derived ones filled in."""
    data: Data
    model: Choice
    schedule: Choice
    edges: Edges
    agents: list[AgentPlan]
    spectral_gap: float
    max_drift: int
    """The most rounds by which two agents can drift apart."""
    warnings: list[str]
    rule: Choice
    fault_tolerant: bool
    """Its transport lets agents go on when others die."""
    algorithm: Choice = field(default_factory=lambda: Choice("dsgd"))
    profile: Profile = field(default_factory=Profile)
    derived: list[str] = field(default_factory=list)
    """The settings that were not given."""
    rewiring: Rewiring | None = None
    names: list[str] = field(default_factory=list)
    """The agents' names in the graph file, where those are not their ids."""
    codes: list[str] = field(default_factory=list)
    """The code of every plug-in, as it is named in the run's plugins folder."""

    def with_settings(self, **changes: Any) -> "Plan":
        """A copy in which these settings differ. Nothing is checked, or drawn again."""
        return replace(self, settings=self.settings.model_copy(update=changes))

    def edges_at(self, k: int) -> Edges:
        """The edges of the graph in round k."""
        return self.rewiring.graphs[max(0, k) // self.rewiring.every] if self.rewiring else self.edges

    @cached_property
    def every_edge(self) -> Edges:
        """The edges that exist in any round."""
        return self.rewiring.every_edge if self.rewiring else self.edges

    @cached_property
    def honest(self) -> list[int]:
        """The honest agents' ids, in order."""
        return [agent.id for agent in self.agents if agent.role == "honest"]

    @cached_property
    def byzantine(self) -> list[int]:
        """The Byzantine agents' ids, absent ones included."""
        return [agent.id for agent in self.agents if agent.role == "byzantine"]

    @cached_property
    def present(self) -> list[int]:
        """The ids of the agents that are started."""
        return [agent.id for agent in self.agents if agent.present]

    @property
    def rounds(self) -> int:
        """The number of rounds that the run is to last."""
        return self.settings.rounds

    @property
    def seed(self) -> int:
        """The seed from which all of the run's random streams follow."""
        return self.settings.seed

    @property
    def evaluates_lightly(self) -> bool:
        """Then evaluating can yield to the agents. Heavy evaluations would starve, and snapshots fill the disk."""
        return self.model.name == "softmax" and self.settings.keep_snapshots == "all"

    @property
    def cooperates(self) -> bool:
        """False under the rule `none`, where every agent trains alone."""
        return self.settings.rule != "none"
