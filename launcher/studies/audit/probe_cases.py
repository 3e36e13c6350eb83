"""Small drawn neighbourhoods, and a rule's answer to them."""

from __future__ import annotations

from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np
from numpy.typing import NDArray

from byzmesh.core import Generator, Logbook, as_array
from byzmesh.core.plugins import Function
from byzmesh.rules.blocks import BlockContext, Member, split

ROUNDS = 2000
Vectors = NDArray[Any]


@dataclass(frozen=True)
class Case:
    """What one agent is given in one round. All neighbours weigh the same."""

    own: Vectors
    rows: Vectors
    b: int
    round: int
    earlier: Vectors
    """What all agents held a round before. A rule with a state has seen that round too."""
    spread: float

    @classmethod
    def drawn(cls, rng: Generator, d: int, b: int, size: int) -> Case:
        """Models that differ by 0.01, 1 or 100, around a point that is 0, 10 or 100 times as far from the origin."""
        spread = float(rng.choice([1, 1, 0.01, 100]))
        centre = rng.choice([0, 10, 100]) * rng.normal(size=size).round(1)
        own, earlier, *rows = spread * (centre + rng.normal(size=(d + 2, size)).round(2))
        return cls(own, np.array(rows), b, int(rng.integers(1, ROUNDS)), earlier, spread)

    @property
    def tolerance(self) -> float:
        """Results that differ by less are equal: float32 rounds, and an iteration stops early."""
        return float(0.01 * self.spread + 1e-4 * abs(self.own).max())

    def shifted(self, by: Vectors) -> Case:
        """With all models moved alike."""
        return replace(self, own=self.own + by, rows=self.rows + by, earlier=self.earlier + by)

    def jittered(self, rng: Generator) -> Case:
        """Without the ties that rounded numbers have."""
        return replace(self, rows=self.rows + 0.003 * self.spread * rng.normal(size=self.rows.shape))


@dataclass
class Examinee:
    """A rule, called as an agent calls it."""

    rule: Function
    has_state: bool = False
    member: Member = field(default_factory=lambda: Member(0, Logbook(), lambda model, k: 0.0))
    """One agent meets all cases, so a user's rule is loaded once."""

    def __call__(self, case: Case, seed: int = 0) -> Vectors:
        own = case.own.astype(np.float32)
        rows = case.rows.astype(np.float32)
        earlier = case.earlier.astype(np.float32)
        d = len(rows)
        best = earlier + (own - earlier) * 1.5  # the own step went downhill

        def loss(model: Any, k: int) -> float:
            return float(np.square(as_array(model).astype(float) - best).sum())

        member = self.member
        member.loss, member.states = loss, {}

        def play(k: int, own: Vectors, rows: Vectors) -> Any:
            ctx = BlockContext.of_one(member, own, [1 / (d + 1)] * d, case.b)
            ctx.round, ctx.rounds, ctx.seed = k, ROUNDS, seed
            return split(self.rule(own[None], rows[None], ctx))[0][0]

        with np.errstate(all="ignore"):
            play(case.round - 1, earlier.copy(), np.tile(earlier, (d, 1)))
            self.has_state |= any(member.states.values())
            return np.array(play(case.round, own, rows), float)

    def told(self, case: Case) -> str:
        """The case in words."""
        history = f", after a round in which all held {shown(case.earlier)}" if self.has_state else ""
        given = f"the own model {shown(case.own)} and the neighbours {shown(case.rows)}"
        return f"With b = {case.b} in round {case.round}{history}, {given}"


def shown(vectors: Vectors) -> str:
    """A vector, or several. One entry stands bare."""
    if vectors.ndim > 1:
        return ", ".join(map(shown, vectors))
    entries = ", ".join(f"{entry + 0:.6g}" for entry in vectors)
    return entries if len(vectors) == 1 else f"({entries})"
