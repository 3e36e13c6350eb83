"""All that a transport is told. It learns nothing of models, algorithms or roles."""

from bisect import bisect_right
from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import ClassVar, TypeVar

from agent.transport.shaping import Shape
from byzmesh.core.peer_sampling import PeerSampling
from byzmesh.core.sync import Policy

PACE = 16
"""Where links are one-way or used in turns, every so many rounds an agent also waits for those that sent it nothing."""
OPENING_BYTES = 2**26
"""Beside the flat model, a message that opens a script's run holds at most so many."""
AnyPhase = TypeVar("AnyPhase", bound="Phase")


@dataclass(frozen=True)
class Peer:
    """An agent that this one connects to: a receiver of its messages, or a sender that it may ask to resend."""

    id: int
    address: str = ""
    public_key: str = ""
    shape: Shape | None = None
    hears_before: bool = False
    """Its messages also carry the model from the start of the round."""
    compressed: bool = False
    """Its messages are compressed, and so vary in size."""
    hears_all: bool = False
    """Of an addressed exchange, it gets the messages to all receivers."""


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
    rendezvous: str = ""
    sampling: PeerSampling | None = None
    policy: Policy = field(default_factory=Policy)
    window: int = 2
    """Outside lock-step: how many messages of one sender are kept."""
    duration: float | None = None
    slowest_step: float = 0.0
    """The most seconds for which `--compute` holds any agent in a round."""
    open_ended: bool = False
    """Each agent leaves when it is done, and may be busy for long between two rounds, as a script is."""


@dataclass(frozen=True)
class Phase:
    """An agent's place in the graph, from round `first` until the next phase."""

    first: int
    weights: dict[int, float]
    """By neighbour that it hears, in id order."""
    tolerance: int
    taps: list[int] = field(default_factory=list)
    """Agents that hear this one without being its neighbours."""
    tapped: list[int] = field(default_factory=list)
    """The other way round."""
    listeners: list[int] | None = None
    """The neighbours that hear this agent. None in an undirected graph, where they are those that it hears."""
    unsent: list[int] = field(default_factory=list)
    """Listeners that send to nobody. Nothing would keep them in step, so they are sent nothing."""
    places: dict[int, tuple[int, int]] = field(default_factory=dict)
    """Under peer sampling, by listener: this agent's place among that one's neighbours, and their number."""
    counted: list[int] | None = None
    """Under peer sampling with an exact tolerance: the neighbours that add to it whenever they are heard."""
    away: bool = False
    """Churn keeps it out. It has weights only in the round before it joins, in which it just listens."""
    idle: list[int] = field(default_factory=list)
    """Neighbours whose link is out of use, as when one end is away. The two only tell each other their rounds."""
    is_server: bool = False
    """It has no value of its own, so its weights sum to 1."""

    @cached_property
    def sources(self) -> list[int]:
        """The agents that this one hears, in the order of its inbox."""
        return sorted({*self.weights, *self.tapped})

    @property
    def audience(self) -> list[int]:
        """The neighbours that hear this agent, in any kind of graph."""
        return list(self.weights) if self.listeners is None else self.listeners

    @property
    def pacers(self) -> set[int]:
        """The idle neighbours from which it gets no message."""
        return set(self.idle).difference(self.sources)

    @property
    def receivers(self) -> list[int]:
        """All that this agent sends to."""
        return [m for m in dict.fromkeys([*self.audience, *self.taps]) if m not in self.unsent]

    @property
    def neighbours(self) -> set[int]:
        """In either direction."""
        return {*self.weights, *self.audience}.difference(self.unsent)

    def in_round(self: AnyPhase, k: int, n: int, sampling: PeerSampling) -> AnyPhase:
        """With only the links that agent n uses in round k. A link that is not used may still serve as a tap."""
        weights = sampling.weights_of(k, n, self.weights, has_own=not self.is_server)
        listeners = [m for m, place in self.places.items() if sampling.hears(k, m, n, *place)]
        tolerance = self.tolerance if self.counted is None else len(weights.keys() & self.counted)
        taps, tapped = [m for m in self.taps if m not in listeners], [m for m in self.tapped if m not in weights]
        return replace(self, weights=weights, tolerance=tolerance, listeners=listeners, taps=taps, tapped=tapped)


def phase_at(phases: Sequence[AnyPhase], k: int) -> AnyPhase:
    """The one that round k lies in."""
    return phases[max(0, bisect_right(phases, k, key=lambda phase: phase.first) - 1)]


def links_at(phases: Sequence[AnyPhase], k: int, n: int, sampling: PeerSampling | None) -> AnyPhase:
    """Agent n's phase, with just the links of round k."""
    phase = phase_at(phases, k)
    return phase.in_round(k, n, sampling) if sampling else phase


@dataclass(frozen=True)
class Secrets:
    """An agent's keys, kept in a file of their own."""

    identity: str = field(repr=False)
    """The CURVE key by which senders know this agent."""
    links: dict[int, str] = field(repr=False)
    """One secret per edge or tap, by the id at its other end."""


@dataclass(frozen=True)
class TransportConfig:
    """One agent's links. To a transport every exchange is a round, so its rounds are the run's ticks."""

    run: str
    id: int
    seed: int
    rounds: int
    network: NetworkConfig
    peers: list[Peer]
    phases: Sequence[Phase]
    size: int
    """The bytes in each message that this agent receives, or with `least` the most."""
    trusting: bool
    """Its sources are known to be honest: it waits long for them, and believes which round they are in."""
    beats: bool
    """It keeps telling its peers that it is alive."""
    least: int | None = None
    """Where messages differ in size."""
    opening: int = 0
    """In an open-ended run, the most bytes of a message that comes before round 0."""
    exchanges: int = 1
    """In each of the rounds by which the phases and the peer sampling go."""

    @property
    def sources(self) -> list[int]:
        """Everyone that it ever hears."""
        return sorted({m for phase in self.phases for m in phase.sources})

    @property
    def callers(self) -> list[int]:
        """Everyone that connects to it: its sources, and its listeners for their requests. A script's taps do too."""
        linked = {m for phase in self.phases for m in (*phase.sources, *phase.neighbours, *phase.idle)}
        return sorted(linked.union(*(phase.taps for phase in self.phases)) if self.network.open_ended else linked)

    @property
    def lasting(self) -> set[int]:
        """Those that it hears, and that hear it, in every round."""
        mutual = (phase.weights.keys() & phase.audience for phase in self.phases)
        return set() if self.network.sampling else set.intersection(*mutual)

    def phase(self, k: int) -> Phase:
        """The phase that round k lies in, with all the links that peer sampling chooses from."""
        return phase_at(self.phases, k // self.exchanges)

    def links(self, k: int) -> Phase:
        """With just the links of round k."""
        return links_at(self.phases, k // self.exchanges, self.id, self.network.sampling)

    def hears(self, k: int, sender: int) -> bool:
        """Whether that agent has a link to this one in round k."""
        phase, sampling = self.phase(k), self.network.sampling
        weights = sampling.weights(k // self.exchanges, self.id, list(phase.weights)) if sampling else phase.weights
        return sender in weights or sender in phase.tapped


@dataclass(frozen=True)
class WorkerConfig:
    """What a worker is told beyond its agents' configurations."""

    FORMAT: ClassVar[int] = 2

    run: str
    rank: int
    homes: list[list[int]]
    """By rank, the agents that it runs."""
    attackers: list[int]
    """Their messages come later in a round than the others'. No agent is told who they are."""
