"""All that one agent is told. It never reads the plan, so it runs the same anywhere."""

from __future__ import annotations

from bisect import bisect_right
from dataclasses import dataclass, field
from pathlib import Path

from pydantic import with_config

from agent.transport.shaping import Shape
from attacks.context import Victim
from byzmesh.core.files import STORED
from byzmesh.core.folders import names_in
from byzmesh.core.plugins.registry import Choice
from byzmesh.data.dataset import Task


@dataclass(frozen=True)
class Peer:
    """An agent that receives this one's model."""

    id: int
    address: str = ""
    public_key: str = ""
    shape: Shape | None = None
    inbound: Shape | None = None
    """The shape of the way back."""
    paired: bool = False
    """Its messages also carry the model from before the step."""


@dataclass(frozen=True)
class Training:
    task: Task
    model: Choice
    schedule: Choice
    lr: float
    l2: float
    batch_size: int | None
    """None takes the whole shard."""
    momentum: float = 0.0
    local_steps: int = 1
    augment: bool = False
    device: str = "cpu"
    deterministic: bool = False
    given_start: bool = False
    """The starting model lies beside the shard."""


@dataclass(frozen=True)
class NetworkConfig:
    transport: str
    max_drift: int
    """The most rounds by which two agents can drift apart."""
    start_timeout: float
    round_timeout: float | None = None
    shapes: list[Shape] = field(default_factory=list)
    """Every kind of shaped link in the run. The slowest sets the pace, even from far away."""
    slowdown: float = 1.0
    """Above 1 where hundreds of agents share a core. Beats, retries and patience all stretch by it."""
    bind: str = ""
    encrypt: bool = False
    ranks: list[int] = field(default_factory=list)
    """For torch.distributed: the agent of each rank."""
    rendezvous: str = ""
    order: list[tuple[int, int]] = field(default_factory=list)
    """For NCCL: this agent's links as (sender, receiver), in the order that all agents follow."""


@dataclass(frozen=True)
class AttackerConfig:
    """What only a Byzantine agent is told."""

    attack: Choice
    start: int = 0
    """It behaves honestly until this round."""
    paired: bool = False
    """What it hears also carries the model from before the step."""


@dataclass(frozen=True)
class Phase:
    """An agent's place in the graph, from round `first` until the next phase."""

    first: int
    weights: dict[int, float]
    """By neighbour, in id order."""
    tolerance: int
    taps: list[int] = field(default_factory=list)
    """Agents that hear this one without being its neighbours."""
    tapped: list[int] = field(default_factory=list)
    """The other way round. This and what follows is for attackers only."""
    victims: list[Victim] = field(default_factory=list)
    fiedler: dict[int, float] = field(default_factory=dict)

    @property
    def sources(self) -> list[int]:
        """The agents that this one hears, in the order of its inbox."""
        return sorted([*self.weights, *self.tapped])


@with_config(STORED)
@dataclass(frozen=True)
class AgentConfig:
    run: str
    id: int
    seed: int
    first_round: int
    rounds: int
    eval_every: int
    checkpoint_every: int
    threads: int
    training: Training
    network: NetworkConfig
    rule: Choice
    peers: list[Peer]
    """Everyone that it ever sends to."""
    phases: list[Phase]
    attacker: AttackerConfig | None = None
    diagnostics: bool = False
    """Snapshots also hold the model from before the aggregation."""
    slot: int = 0
    """Its place among the agents of its machine, by which GPUs are dealt."""

    @property
    def sources(self) -> list[int]:
        """Everyone that it ever hears."""
        return sorted({m for phase in self.phases for m in phase.sources})

    @property
    def lasting(self) -> set[int]:
        """Its neighbours in every round."""
        return set.intersection(*(set(phase.weights) for phase in self.phases))

    def phase(self, k: int) -> Phase:
        return self.phases[max(0, bisect_right(self.phases, k, key=lambda phase: phase.first) - 1)]


@dataclass(frozen=True)
class Secrets:
    identity: str = field(repr=False)
    """The CURVE key by which senders know this agent."""
    links: dict[int, str] = field(repr=False)
    """One secret per edge or tap, by the id at its other end."""


class AgentDir:
    """An agent's folder: the only one that it reads or writes."""

    def __init__(self, path: Path) -> None:
        self.path = path
        self.config = path / "bundle.json"
        self.secrets = path / "secrets.json"
        self.shard = path / "shard"
        self.start = self.shard / "start.safetensors"
        self.pid = path / "pid"
        self.log = path / "log"
        self.journal = path / "journal.jsonl"
        self.snapshots = Series(path / "snapshots", ".safetensors")
        self.checkpoints = Series(path / "checkpoints", ".safetensors")


@dataclass(frozen=True)
class Series:
    """A folder with one file per round."""

    path: Path
    suffix: str

    def at(self, k: int) -> Path:
        return self.path / f"{k:07d}{self.suffix}"

    def rounds(self) -> list[int]:
        stems = (name.removesuffix(self.suffix) for name in names_in(self.path) if name.endswith(self.suffix))
        return sorted(int(stem) for stem in stems if stem.isdecimal())

    def drop_after(self, k: int) -> None:
        for later in self.rounds():
            if later > k:
                self.at(later).unlink(missing_ok=True)
