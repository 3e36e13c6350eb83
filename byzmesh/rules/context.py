"""What a rule is told. It never learns who is Byzantine."""

from __future__ import annotations

import threading
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from typing import TYPE_CHECKING, Any, Literal, TypeAlias, TypeVar

from byzmesh.core.arrays import as_array

if TYPE_CHECKING:
    from numpy.random import Generator
    from torch import Tensor

CPU_CHUNK, GPU_CHUNK = 2**15, 2**21
_SPACES = threading.local()
Aggregate: TypeAlias = "Tensor | tuple[Tensor, Sequence[float]]"
Rule = TypeVar("Rule", bound=Callable[..., Any])
Virtual = Literal["own", "renormalized", "uniform", "identity"]
"""The mixing weights with the Byzantine weight moved to the agent, or renormalized; equal weights; no mixing."""


@dataclass
class RuleContext:
    """One per agent and graph, updated for each round."""

    weights: list[float]
    """The mixing weight of each row of the inbox. What they leave of 1 is the agent's own."""
    b: int
    """How many Byzantine neighbours to assume."""
    rounds: int
    out: Tensor
    """A spare vector for the result, so that a round allocates no model."""
    parameters: int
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
    def size(self) -> int:
        return len(self.out)

    @cached_property
    def arrays(self) -> tuple[Any, Any]:
        """`out`, and working space for a chunk of every row and two more, both at their `lightest`."""
        rows, width = len(self.weights) + 2, self.chunks[0].stop
        # Rules run one at a time, so the agents of one thread share the space, and find it in the cache.
        spaces: dict[Any, Tensor] = vars(_SPACES)
        if (key := (self.out.device, width)) not in spaces or len(spaces[key]) < rows:
            spaces[key] = self.out.new_empty(max(rows, 16 if self.out.is_cpu else 0), -(-width // 16) * 16)
        return as_array(self.out), as_array(spaces[key])[:rows, :width]

    @cached_property
    def chunks(self) -> list[slice]:
        return self._cut(self.size)

    @cached_property
    def judged_chunks(self) -> list[slice]:
        return self._cut(self.parameters)

    @cached_property
    def stand_in(self) -> Tensor:
        """A second spare vector, for a step that replaces the own model."""
        return self.out.new_empty(self.size)

    def _cut(self, size: int) -> list[slice]:
        width = CPU_CHUNK if self.out.is_cpu else GPU_CHUNK
        return [slice(start, min(start + width, size)) for start in range(0, size, width)]


@dataclass(frozen=True)
class Degree:
    """A rule needs d ≥ times·b + plus neighbours. The plan warns of agents that have fewer."""

    times: int = 0
    plus: int = 0
    below: str = ""
    """What it does then, as the rest of a sentence that starts with "it"."""

    def __call__(self, rule: Rule) -> Rule:
        rule.__dict__["degree"] = self
        return rule

    def __str__(self) -> str:
        return f"d ≥ {self.times if self.times > 1 else ''}b" + f" + {self.plus}" * bool(self.plus)

    @classmethod
    def of(cls, rule: Callable[..., Any]) -> Degree:
        degree: Degree = getattr(rule, "degree", cls())
        return degree


def split(result: Aggregate) -> tuple[Tensor, Sequence[float] | None]:
    """A rule's model, and the weights kept if it gave them."""
    return result if type(result) is tuple else (result, None)  # type: ignore[return-value]


def virtual_weights(kind: Virtual) -> Callable[[Rule], Rule]:
    """Say which average of the honest neighbourhood a rule aims at. `--diagnostics` measures it against that."""

    def declare(rule: Rule) -> Rule:
        rule.__dict__["virtual"] = kind
        return rule

    return declare


def virtual_of(rule: Callable[..., Any]) -> Virtual:
    kind: Virtual = getattr(rule, "virtual", "own")
    return kind
