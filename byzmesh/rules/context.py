"""What a rule is told, and what it declares about itself. It never learns who is Byzantine."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import KW_ONLY, dataclass, field
from functools import cached_property
from typing import Any, Literal, TypeAlias, TypeVar

from byzmesh.core import Array, BadInput, Generator, Logbook

Aggregate: TypeAlias = Array | tuple[Array, Sequence[float]]
Rule = TypeVar("Rule", bound=Callable[..., Any])
Virtual = Literal["own", "renormalized", "uniform", "identity"]


@dataclass
class RuleContext:
    """A rule's `ctx`. There is one for each agent, field and graph, and it is updated in each round."""

    weights: list[float]
    """The mixing weight of each row of the inbox. What they leave of 1 is the agent's own."""
    b: int
    """How many Byzantine neighbours to assume."""
    rounds: int
    """How many rounds the run has."""
    like: Array = field(repr=False)
    """Any vector of the size, type and device of those to combine."""
    parameters: int
    """Distances cover this many leading entries: the parameters, without BatchNorm's statistics."""
    loss: Callable[[Any], float]
    """The loss of a candidate model on this round's own batch."""
    make_rng: Callable[[int], Generator]
    round: int = 0
    """The present round, counted from 0."""
    valid: Sequence[bool] = ()
    """False for a row that did not arrive sound, and holds the own value instead."""
    state: dict[Any, Any] = field(default_factory=dict)
    """What lasts from round to round, and is checkpointed. Each field of a message has its own."""
    _: KW_ONLY
    id: int = 0
    """The id of the agent that runs the rule."""
    senders: Sequence[int] = ()
    """The id behind each row. Where the graph changes, so do these: keep scores by id, and not by row."""
    log: Logbook = field(default_factory=Logbook)
    """`ctx.log(name, number)` adds a column to the metrics, and a curve to the report."""
    field: str = "model"
    """Which field of the algorithm's messages is being combined."""
    ages: Sequence[int] = ()
    """How many rounds old each row is. All are 0, unless `--sync` is stale or async."""

    def __post_init__(self) -> None:
        self.ages = self.ages or [0] * len(self.weights)

    def begin(self, k: int, valid: Sequence[bool]) -> RuleContext:
        """Go on to round k."""
        self.round, self.valid = k, valid
        self.__dict__.pop("rng", None)
        return self

    @property
    def own_weight(self) -> float:
        """The mixing weight of the agent's own value."""
        return 1 - sum(self.weights)

    @cached_property
    def rng(self) -> Generator:
        """A NumPy generator that is seeded by the run, the agent, the field and the round."""
        return self.make_rng(self.round)

    @cached_property
    def size(self) -> int:
        """How many entries each vector has."""
        return len(self.like)


@dataclass(frozen=True)
class Degree:
    """A rule needs d ≥ times·b + plus neighbours. The plan warns of agents that have fewer."""

    times: int = 0
    """The factor of b."""
    plus: int = 0
    """What is added to that."""
    below: str = ""
    """What it does with fewer, as the rest of a sentence that starts with "it"."""
    most_b: int | None = None
    """The largest b that it takes, for a rule whose time grows too fast with b."""

    def __call__(self, rule: Rule) -> Rule:
        rule.__dict__["degree"] = self
        return rule

    def __str__(self) -> str:
        return f"d ≥ {self.times if self.times > 1 else ''}b" + f" + {self.plus}" * bool(self.plus)

    def check(self, name: str, b: int) -> None:
        """Refuse a tolerance that the rule cannot take."""
        if self.most_b is not None and b > self.most_b:
            raise BadInput(f"{name} takes b up to {self.most_b}, and b is {b}. Lower --tolerance, or use another rule.")

    @classmethod
    def of(cls, rule: Callable[..., Any]) -> Degree:
        """What a rule declares. One that declares nothing needs nothing."""
        degree: Degree = getattr(rule, "degree", cls())
        return degree


def split(result: Aggregate) -> tuple[Array, Sequence[float] | None]:
    """A rule's model, and the weights kept if it gave them."""
    return result if type(result) is tuple else (result, None)


def virtual_weights(kind: Virtual) -> Callable[[Rule], Rule]:
    """Declare which average of the honest neighbourhood a rule aims at. `--diagnostics` measures it against that.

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


def virtual_of(rule: Callable[..., Any]) -> Virtual:
    """What a rule declares with `virtual_weights`."""
    kind: Virtual = getattr(rule, "virtual", "own")
    return kind
