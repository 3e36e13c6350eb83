"""What a rule is told. It never learns who is Byzantine."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from typing import TYPE_CHECKING, Any, Literal, TypeAlias, TypeVar

if TYPE_CHECKING:
    from numpy.random import Generator
    from torch import Tensor

Aggregate: TypeAlias = "Tensor | tuple[Tensor, Sequence[float]]"
Rule = TypeVar("Rule", bound=Callable[..., Any])
Virtual = Literal["own", "renormalized", "uniform", "identity"]
"""The mixing weights with the Byzantine weight moved to the agent, or renormalized; equal weights; no mixing."""


@dataclass
class RuleContext:
    """One per agent, updated for each round."""

    weights: list[float]
    """The mixing weight of each row of the inbox. What they leave of 1 is the agent's own."""
    b: int
    """How many Byzantine neighbours to assume."""
    rounds: int
    out: Tensor
    """A spare vector for the result, so that a round allocates no model."""
    judged: int
    """Distances cover this many leading entries: the parameters, without BatchNorm's statistics."""
    loss: Callable[[Tensor], float]
    """The loss of a candidate model on this round's own batch."""
    make_rng: Callable[[int], Generator]
    round: int = 0
    valid: Sequence[bool] = ()
    """False for a row that did not arrive sound, and holds the own model instead."""
    state: dict[str, Any] = field(default_factory=dict)
    """Tensors and JSON values that last from round to round, and are checkpointed."""

    def begin(self, k: int, valid: Sequence[bool]) -> RuleContext:
        self.round, self.valid = k, valid
        self.__dict__.pop("rng", None)
        return self

    @property
    def own_weight(self) -> float:
        return 1 - sum(self.weights)

    @cached_property
    def rng(self) -> Generator:
        """A random stream of this agent and round."""
        return self.make_rng(self.round)

    @cached_property
    def weight_vector(self) -> Tensor:
        return self.out.new_tensor(self.weights)

    @cached_property
    def scratch(self) -> Tensor:
        """Working space for a chunk of every row and one more; on a CPU it stays in the cache."""
        width = 2**15 if self.out.is_cpu else 2**21
        return self.out.new_empty(len(self.weights) + 1, min(width, len(self.out)))


def split(result: Aggregate) -> tuple[Tensor, Sequence[float] | None]:
    """A rule's model, and the weights kept if it gave them."""
    return result if isinstance(result, tuple) else (result, None)


def virtual_weights(kind: Virtual) -> Callable[[Rule], Rule]:
    """Say which average of the honest neighbourhood a rule aims at. `--diagnostics` measures it against that."""

    def declare(rule: Rule) -> Rule:
        rule.__dict__["virtual"] = kind
        return rule

    return declare


def virtual_of(rule: Callable[..., Any]) -> Virtual:
    kind: Virtual = getattr(rule, "virtual", "own")
    return kind
