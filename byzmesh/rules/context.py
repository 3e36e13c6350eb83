"""What a user's rule is told, and what any rule declares about itself. It never learns who is Byzantine."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import KW_ONLY, dataclass, field, replace
from functools import cached_property
from typing import Any, Literal, TypeVar

from byzmesh.core import BadInput, Generator, Logbook

Rule = TypeVar("Rule", bound=Callable[..., Any])
Virtual = Literal["own", "renormalized", "uniform", "identity"]
BREAKDOWN = 2
"""Where μ₂ is at most so many times b, no rule has a general guarantee (Gaucher, Dieuleveut and Hendrikx, 2025)."""


@dataclass
class RuleContext:
    """A rule's `ctx`, for one agent, field and round."""

    weights: list[float]
    """The mixing weight of each row of the inbox. The agent's own weight is 1 minus their sum."""
    b: int
    """How many Byzantine neighbours to assume."""
    rounds: int
    """How many rounds the run has."""
    size: int
    """How many entries each vector has."""
    parameters: int
    """How many leading entries are trained parameters. Distances use only these, and not BatchNorm's statistics."""
    loss: Callable[[Any], float]
    """The loss of a candidate model on this round's own batch."""
    make_rng: Callable[[], Generator]
    round: int = 0
    """The present round, counted from 0."""
    valid: Sequence[bool] = ()
    """False for a row whose message was missing or invalid. That row holds the agent's own value instead."""
    state: dict[Any, Any] = field(default_factory=dict)
    """A dict that is kept between rounds and checkpointed. Each field of a message has its own."""
    _: KW_ONLY
    id: int = 0
    """The id of the agent that runs the rule."""
    senders: Sequence[int] = ()
    """The id of each row's sender. The rows change when the graph does, so keep scores by id, and not by row."""
    log: Logbook = field(default_factory=Logbook)
    """`ctx.log(name, number)` adds a column to the metrics, and a curve to the report."""
    field: str = "model"
    """Which field of the algorithm's messages is being combined."""
    ages: Sequence[int] = ()
    """How many rounds old each row is. All are 0, unless `--sync` is stale or async."""
    has_own: bool = True
    """False at a server. `own` is then its last model, to be used only as a centre, and the rows' weights sum to 1."""

    @property
    def own_weight(self) -> float:
        """The mixing weight of the agent's own value."""
        return 1 - sum(self.weights) if self.has_own else 0.0

    @cached_property
    def rng(self) -> Generator:
        """A NumPy generator that is seeded by the run, the agent, the field and the round."""
        return self.make_rng()


@dataclass(frozen=True)
class Degree:
    """A decorator that says that a rule needs d ≥ times·b + plus neighbours. A run warns of agents that have fewer."""

    times: int = 0
    """The factor of b."""
    plus: int = 0
    """The constant term."""
    below: str = ""
    """What the rule does with fewer neighbours, as the rest of a sentence that starts with "it"."""
    most_b: int | None = None
    """The largest b that the rule accepts, if its running time grows too fast with b."""
    counts_own: bool = False
    """The agent's own model counts among the inputs that the rule needs, so a server needs one more client."""

    def __call__(self, rule: Rule) -> Rule:
        rule.__dict__["degree"] = self
        return rule

    def __str__(self) -> str:
        needed = f"{self.times}b" if self.times > 1 else "b"
        if self.plus:
            needed += f" + {self.plus}"
        return f"d ≥ {needed}"

    def at_server(self) -> Degree:
        """The same condition for a server with d clients."""
        return replace(self, plus=self.plus + self.counts_own, counts_own=False)

    def check(self, name: str, b: int) -> None:
        """Refuse a tolerance that the rule cannot take."""
        if self.most_b is not None and b > self.most_b:
            raise BadInput(f"{name} takes b up to {self.most_b}, and b is {b}. Lower --tolerance, or use another rule.")

    @classmethod
    def of(cls, rule: Callable[..., Any]) -> Degree:
        """What a rule declares. One that declares nothing needs nothing."""
        degree: Degree = getattr(rule, "degree", cls())
        return degree


@dataclass(frozen=True)
class Connectivity:
    """A decorator that says that a rule's guarantee needs μ₂ ≥ times·b.

    μ₂ is the algebraic connectivity of the honest agents' graph. A run warns if its graph has less. In such a scenario,
    a leaderboard ranks the rule apart from those whose conditions are met.
    """

    times: float = 0
    """The factor of b."""

    def __call__(self, rule: Rule) -> Rule:
        rule.__dict__["connectivity"] = self
        return rule

    def __str__(self) -> str:
        return f"μ₂ ≥ {self.times:g}b"

    @classmethod
    def of(cls, rule: Callable[..., Any]) -> Connectivity:
        """What a rule declares. One that declares nothing needs nothing."""
        connectivity: Connectivity = getattr(rule, "connectivity", cls())
        return connectivity


def virtual_weights(kind: Virtual) -> Callable[[Rule], Rule]:
    """Declare which average of the honest neighbourhood a rule aims at. `--diagnostics` takes it as the reference.

    `kind` is `own` for the mixing weights with the attackers' share moved to the agent, `renormalized` for the honest
    mixing weights scaled to a sum of 1, `uniform` for equal weights, or `identity` for the own model alone.
    """

    def declare(rule: Rule) -> Rule:
        rule.__dict__["virtual"] = kind
        return rule

    return declare


def judges_by_loss(rule: Rule) -> Rule:
    """Say that a rule calls `ctx.loss`, and so has a meaning only for models."""
    rule.__dict__["by_loss"] = True
    return rule


def needs_own(reason: str) -> Callable[[Rule], Rule]:
    """Say why a rule has no meaning at a server, as the rest of a sentence that starts with "it"."""

    def declare(rule: Rule) -> Rule:
        rule.__dict__["needs_own"] = reason
        return rule

    return declare


def virtual_of(rule: Callable[..., Any]) -> Virtual:
    """What a rule declares with `virtual_weights`."""
    kind: Virtual = getattr(rule, "virtual", "own")
    return kind
