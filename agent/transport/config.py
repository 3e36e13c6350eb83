"""All that a transport is told. It learns nothing of models, algorithms or roles."""

from bisect import bisect_right
from collections.abc import Sequence
from dataclasses import dataclass, field

from agent.transport.shaping import Shape


@dataclass(frozen=True)
class Peer:
    """An agent that receives this one's messages."""

    id: int
    address: str = ""
    public_key: str = ""
    shape: Shape | None = None
    inbound: Shape | None = None
    """The shape of the way back."""
    hears_before: bool = False
    """Its messages also carry the model from the start of the round."""


@dataclass(frozen=True)
class NetworkConfig:
    """Which transport to use, and how."""

    transport: str
    max_drift: int
    """The most rounds by which two agents can drift apart."""
    start_timeout: float
    round_timeout: float | None = None
    shapes: list[Shape] = field(default_factory=list)
    """Every kind of shaped link in the run. The slowest sets the pace, even from far away."""
    slowdown: float = 1.0
    """Above 1 where hundreds of agents share a core. Beats, retries and timeouts all stretch by it."""
    bind: str = ""
    encrypt: bool = False
    ranks: list[int] = field(default_factory=list)
    """For torch.distributed: the agent of each rank."""
    rendezvous: str = ""
    order: list[tuple[int, int]] = field(default_factory=list)
    """For NCCL: this agent's links as (sender, receiver), in the order that all agents follow."""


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
    """The other way round."""

    @property
    def sources(self) -> list[int]:
        """The agents that this one hears, in the order of its inbox."""
        return sorted([*self.weights, *self.tapped])


@dataclass(frozen=True)
class Secrets:
    """An agent's keys, kept in a file of their own."""

    identity: str = field(repr=False)
    """The CURVE key by which senders know this agent."""
    links: dict[int, str] = field(repr=False)
    """One secret per edge or tap, by the id at its other end."""


@dataclass(frozen=True)
class TransportConfig:
    """One agent's links."""

    run: str
    id: int
    seed: int
    rounds: int
    network: NetworkConfig
    peers: list[Peer]
    phases: Sequence[Phase]
    size: int
    """The bytes in each message that this agent receives."""
    device: str
    trusting: bool
    """Its sources are known to be honest: it waits long for them, and believes which round they are in."""
    beats: bool
    """It keeps telling its peers that it is alive."""

    @property
    def sources(self) -> list[int]:
        """Everyone that it ever hears."""
        return sorted({m for phase in self.phases for m in phase.sources})

    @property
    def lasting(self) -> set[int]:
        """Its neighbours in every round."""
        return set.intersection(*(set(phase.weights) for phase in self.phases))

    def phase(self, k: int) -> int:
        """The index of the phase that round k lies in."""
        return max(0, bisect_right(self.phases, k, key=lambda phase: phase.first) - 1)
