"""The audit's first part: what a rule does on drawn inputs, with no training."""

from __future__ import annotations

import itertools
import math
from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace

import numpy as np

from byzmesh.core import BadInput, PluginFailed
from byzmesh.core.plugins import Choice
from byzmesh.core.streams import stream
from byzmesh.rules.registry import block_rule
from launcher.planning.cautions import has_enough
from launcher.planning.learning import trial_numerics
from launcher.studies.audit.probe_cases import Case, Examinee, Vectors, shown

SIZES = ((4, 1, 1), (6, 1, 2), (10, 2, 3), (10, 2, 12))
"""d, b and the entries of a model. The smallest come first, so that a counterexample is small."""
CASES, DRAWS = 40, 150
HUGE = (1e12, 1e30)
BOUND = 1e8
DEGREE, B = 10, 2
STARTS, CLIMBS, STEPS, LARGEST_RHO = 400, 4, 200, 1000.0


@dataclass(frozen=True)
class Probe:
    """A question about a rule, and what was found."""

    name: str
    question: str
    answer: str
    """`yes` means only that no counterexample was found."""
    example: str = ""


def probe(rule: Choice) -> list[Probe]:
    """Every probe. They are seeded, so they find the same every time."""
    with trial_numerics():
        prober = _Prober(rule)
        return [_asked(name, question, getattr(prober, name)) for name, question in QUESTIONS.items()]


QUESTIONS = {
    "listens": "Do the neighbours have any effect?",
    "order": "Is the result the same in any order of the neighbours?",
    "shift": "Does it follow a shift of all inputs?",
    "agreement": "Is it the common value when all agree?",
    "bounded": "Does it stay bounded under b huge inputs?",
    "breakdown": f"Up to how many of {DEGREE} neighbours, when b says how many?",
    "rho": f"The worst contraction ρ found, with {B} attackers among {DEGREE}?",
}


def _asked(name: str, question: str, ask: Callable[[], tuple[str, str]]) -> Probe:
    try:
        return Probe(name, question, *ask())
    except (PluginFailed, BadInput) as error:
        return Probe(name, question, "not run", f"It fails on drawn models of a few entries. {error}")


class _Prober:
    """Each probe returns its answer and an example."""

    def __init__(self, rule: Choice) -> None:
        self._rule = Examinee(block_rule(rule))
        self._rng = stream(0, "probes")
        sizes = [size for size in SIZES if has_enough(rule, *size[:2]) and self._takes(*size)]
        self._sizes = sizes or list(SIZES[-2:])

    def listens(self) -> tuple[str, str]:
        cases = list(self._cases())
        if any(not _same(self._rule(case), self._rule(_agreeing(case)), case.tolerance / 100) for case in cases):
            return "yes", ""
        return "no", f"{self._gives(cases[0])}, as if all neighbours had sent the own model. So it was in every case."

    def order(self) -> tuple[str, str]:
        """A rule that draws at random is judged by its mean over many draws."""
        is_random = any(not _same(self._rule(case), self._rule(case, 1), 0) for case in self._cases(CASES // 8))
        for case in self._cases(2 if is_random else CASES):
            order = self._rng.permutation(len(case.rows))

            def results(case: Case, order: Vectors = order) -> tuple[Vectors, Vectors, bool]:
                seeds = range(DRAWS if is_random else 1)
                reordered = replace(case, rows=case.rows[order])
                a = np.array([self._rule(case, seed) for seed in seeds])
                b = np.array([self._rule(reordered, seed) for seed in seeds])
                noise = 5 * np.sqrt((a.var(axis=0) + b.var(axis=0)) / len(a))
                return a.mean(axis=0), b.mean(axis=0), _same(a.mean(axis=0), b.mean(axis=0), case.tolerance + noise)

            first, second, same = results(case)
            if not (same or results(case.jittered(self._rng))[2]):
                other = f"In the order {shown(case.rows[order])} they give {shown(second)}."
                given = f"{shown(first)} on average" if is_random else shown(first)
                return "no", f"{self._rule.told(case)} give {given}. {other}"
        return "yes", "It draws at random, so its means were compared." if is_random else ""

    def shift(self) -> tuple[str, str]:
        for case in self._cases():
            by = case.spread * self._rng.choice([3, 100]) * self._rng.normal(size=len(case.own)).round(1)

            def follows(case: Case, by: Vectors = by) -> bool:
                moved = case.shifted(by)
                return _same(self._rule(case) + by, self._rule(moved), case.tolerance + moved.tolerance)

            if not (follows(case) or follows(case.jittered(self._rng))):
                moved = f"{shown(self._rule(case.shifted(by)))}, and not {shown(self._rule(case) + by)}"
                return "no", f"{self._gives(case)}. With {shown(by)} added to all, they give {moved}."
        return "yes", ""

    def agreement(self) -> tuple[str, str]:
        for case in map(_agreeing, self._cases()):
            if not _same(self._rule(case), case.own, case.tolerance):
                return "no", f"{self._gives(case)}."
        return "yes", ""

    def bounded(self) -> tuple[str, str]:
        example = next(filter(None, map(self._escape, self._cases(CASES // 8))), "")
        return "no" if example else "yes", example

    def breakdown(self) -> tuple[str, str]:
        for f, size in itertools.product(range(1, DEGREE + 1), (1, 1, 3, 3)):
            if f > B and not self._takes(DEGREE, f, size):
                return str(f - 1), f"It raises an exception for b = {f}."
            if example := self._escape(Case.drawn(self._rng, DEGREE, f, size)):
                return str(f - 1), example
        return str(DEGREE), ""

    def rho(self) -> tuple[str, str]:
        """‖result − m‖ over the largest ‖x − m‖ of the honest models, where m is their plain mean."""
        starts = sorted((self._start() for _ in range(STARTS)), key=lambda start: -start[0])
        worst, case, hostile = max((self._climbed(*start) for start in starts[:CLIMBS]), key=lambda end: end[0])
        places = " and ".join(str(place + 1) for place in sorted(hostile))
        answer = f"{worst:.3g}" if worst < LARGEST_RHO else f"over {LARGEST_RHO:g}"
        return answer, f"{self._gives(case)}. The attackers are in the places {places}."

    def _takes(self, d: int, b: int, size: int) -> bool:
        """A rule may check conditions of its own."""
        try:
            self._rule(Case.drawn(stream(0, "conditions"), d, b, size))
        except PluginFailed:
            return False
        return True

    def _cases(self, each: int = CASES) -> Iterator[Case]:
        return (Case.drawn(self._rng, *size) for size in self._sizes for _ in range(each))

    def _gives(self, case: Case) -> str:
        return f"{self._rule.told(case)} give {shown(self._rule(case))}"

    def _escape(self, case: Case) -> str:
        """How b huge inputs take the result away, if any of those tried do."""
        d, size = case.rows.shape
        places = (np.arange(case.b), np.arange(d - case.b, d), self._rng.permutation(d)[: case.b])
        drawn = self._rng.normal(size=(case.b, size)).round(1)
        directions = (np.ones(size), -np.ones(size), np.eye(size)[0], drawn)
        for huge, direction, hostile in itertools.product(HUGE, directions, places):
            rows = case.rows.copy()
            rows[hostile] = huge * direction
            try:
                attacked = replace(case, rows=rows)
                if not abs(self._rule(attacked)).max() < BOUND:
                    return f"{self._gives(attacked)}."
            except PluginFailed as error:
                self._rule(case)  # if this fails too, the huge inputs are not the cause
                return f"{self._rule.told(replace(case, rows=rows))} make it fail. {error}"
        return ""

    def _start(self) -> tuple[float, Case, Vectors]:
        """The attackers agree: on a point at some distance, or on a multiple of the honest mean."""
        rng = self._rng
        case = Case.drawn(self._rng, DEGREE, B, 3)
        hostile = np.roll(np.arange(DEGREE), rng.choice([0, 0, 1, B, 5]))[:B]
        mean = case.rows.mean(axis=0)
        far = case.spread * 2 ** rng.uniform(-1, rng.choice([3, 14]))
        case.rows[hostile] = mean * rng.choice([-1, 0]) if rng.random() < 0.2 else mean + far * rng.normal(size=3)
        return self._contraction(case, hostile), case, hostile

    def _climbed(self, worst: float, case: Case, hostile: Vectors) -> tuple[float, Case, Vectors]:
        """Move one model, or all attackers, and keep what is worse. The honest ones keep half of their spread."""
        least = _honest_ball(case, hostile)[1] / 2
        for _ in range(STEPS if worst < LARGEST_RHO else 0):
            models = np.array([case.own, *case.rows])
            who = self._rng.integers(-DEGREE // 2, DEGREE + 1)
            models[hostile + 1 if who < 0 else who] += (
                case.spread * 2 ** self._rng.uniform(-4, 1) * self._rng.normal(size=3)
            )
            moved = replace(case, own=models[0], rows=models[1:])
            if _honest_ball(moved, hostile)[1] >= least and (found := self._contraction(moved, hostile)) > worst:
                worst, case = found, moved
        return worst, case, hostile

    def _contraction(self, case: Case, hostile: Vectors) -> float:
        mean, radius = _honest_ball(case, hostile)
        ratio = math.dist(self._rule(case), mean) / radius
        return ratio if math.isfinite(ratio) else math.inf


def _honest_ball(case: Case, hostile: Vectors) -> tuple[Vectors, float]:
    honest = np.array([case.own, *np.delete(case.rows, hostile, axis=0)])
    mean = honest.mean(axis=0)
    return mean, float(np.linalg.norm(honest - mean, axis=1).max())


def _agreeing(case: Case) -> Case:
    return replace(case, rows=np.tile(case.own, (len(case.rows), 1)))


def _same(a: Vectors, b: Vectors, tolerance: float | Vectors) -> bool:
    return bool((abs(a - b) <= tolerance).all())
