"""How an algorithm says under which circumstances its guarantee fails, and which options then suit it."""

import cmath
import math
from collections.abc import Callable, Collection, Iterable, Iterator
from dataclasses import dataclass
from typing import Any

from byzmesh.algorithms.messages import Algorithm

Recursion = Callable[[complex], tuple[complex, complex]]
"""For an eigenvalue of the weights, the t and d of the z² − t·z + d by which a disagreement along it evolves."""


@dataclass(frozen=True)
class Circumstances:
    """The facts about a run that the function of `caveats` is given."""

    options: dict[str, Any]
    """The algorithm's options, with their defaults filled in."""
    robust: bool
    """The rule is neither `mean` nor `none`."""
    attacked: bool
    """There are attackers."""
    lossy: bool
    """Some link loses messages."""
    directed: bool
    """Some link is one-way."""
    changing: bool
    """The graph is not the same in all rounds."""
    balanced: bool
    """The mixing matrix is doubly stochastic, or under `sampled` its mean is."""
    sampled: bool
    """Each agent hears only a random subset of its neighbours in a round."""
    symmetric: bool
    """The mixing matrix is symmetric."""
    eigenvalues: Callable[[], list[complex]]
    """Returns the eigenvalues of the first graph's mixing matrix, or under `in_turns` those of its mean.

    For a symmetric matrix of more than 1,000 agents, it returns only the least and the greatest.
    """
    churn: bool = False
    """Agents leave or join."""
    b: int = 0
    """The largest tolerance that any agent's rule uses."""
    in_turns: bool = False
    """Agents hear their neighbours at random or in turn, so `eigenvalues` describe no single round."""
    derived: Collection[str] = ()
    """The settings that the user did not give, such as `rule` and `lr`."""

    @property
    def leaks(self) -> str:
        """In words, why an exchange does not conserve the sum of the agents' values. Empty if it does."""
        causes = {"a robust rule": self.robust, "attackers": self.attacked, "lossy links": self.lossy}
        causes["churn"] = self.churn
        return " and ".join(cause for cause, holds in causes.items() if holds)

    def is_unstable(self, recursion: Recursion) -> bool:
        """Whether the disagreement between agents grows.

        `recursion` maps an eigenvalue to the t and d of the characteristic polynomial z² − t·z + d along its direction.
        """
        pairs = ((t, cmath.sqrt(t * t - 4 * d)) for t, d in map(recursion, self.eigenvalues()))
        return any(max(abs(t + root), abs(t - root)) > 2 + 1e-6 for t, root in pairs)

    def stable_momentum(self, most: float, recursion_with: Callable[[float], Recursion]) -> float:
        """The largest stable momentum: `most`, or else a multiple of 0.1 below it.

        As a margin, m counts as stable only if `recursion_with(√m)` is.
        """
        lower = (tenths / 10 for tenths in range(9, 0, -1) if tenths / 10 < most)
        return next((m for m in (most, *lower) if not self.is_unstable(recursion_with(math.sqrt(m)))), 0.0)


Caveats = Callable[[Circumstances], Iterable[str]]


def caveats(sentences: Caveats) -> Callable[[Algorithm], Algorithm]:
    """Declare a function that yields one warning for each guarantee that the algorithm loses in a run."""

    def declare(algorithm: Algorithm) -> Algorithm:
        algorithm.__dict__["caveats"] = sentences
        return algorithm

    return declare


def caveats_of(algorithm: Callable[..., Any], run: Circumstances) -> Iterator[str]:
    """Those that an algorithm declares."""
    yield from getattr(algorithm, "caveats", lambda run: ())(run)


def fits(options: Callable[[Circumstances], dict[str, Any]]) -> Callable[[Algorithm], Algorithm]:
    """Declare a function that gives the options that suit a run. They replace the defaults, and never a given value.

    Where nothing suits, it raises `BadInput` with the flag to give.
    """

    def declare(algorithm: Algorithm) -> Algorithm:
        algorithm.__dict__["fits"] = options
        return algorithm

    return declare


def fitting_options(algorithm: Callable[..., Any], run: Circumstances) -> dict[str, Any]:
    """Those that an algorithm wants in this run, where they differ from what it has."""
    wanted: dict[str, Any] = getattr(algorithm, "fits", lambda run: {})(run)
    return {name: value for name, value in wanted.items() if value != run.options[name]}


def needs_lock_step(algorithm: Algorithm) -> Algorithm:
    """Declare that every round must combine all neighbours' values of that round, so that `--sync` must be full."""
    algorithm.__dict__["lock_step"] = True
    return algorithm


def tolerates_lag(limit: Callable[..., float]) -> Callable[[Algorithm], Algorithm]:
    """Declare an upper limit on γ times the lag of compressed copies, as a function of the algorithm's options.

    Under compression, an agent applies the share γ of the change that its rule asks for, and its neighbours' copies of
    its values lag some rounds behind. An algorithm that feeds that change into a momentum or a correction oscillates if
    the lag is too long. The default γ is lowered to meet the limit.
    """

    def declare(algorithm: Algorithm) -> Algorithm:
        algorithm.__dict__["lag"] = limit
        return algorithm

    return declare


def lag_tolerated(algorithm: Callable[..., Any], options: dict[str, Any]) -> float:
    """What an algorithm declares, or else infinity."""
    return float(algorithm.__dict__["lag"](**options)) if hasattr(algorithm, "lag") else math.inf


def momentum_lag(momentum: float) -> float:
    """(1 − m)/m: what a momentum of m tolerates."""
    return (1 - momentum) / momentum if momentum else math.inf
