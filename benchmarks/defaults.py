"""Does every built-in component learn when only its name is given, without attackers and with `--byz 2`?

python benchmarks/defaults.py [--quick]

A rule, an algorithm or a compressor learns if the agents' own models beat training alone on digits. A model or a task
must reach a figure that is far beyond a constant prediction. A refusal counts if it names a flag to give. Under attack
nothing is asked of a rule that has no defence, or whose condition the graph does not meet.
"""

from __future__ import annotations

import argparse
import io
import re
import sys
import tempfile
from collections.abc import Iterator
from contextlib import redirect_stderr, redirect_stdout
from dataclasses import dataclass, field
from functools import cache
from typing import Any

import numpy as np

import byzmesh
from byzmesh.algorithms.registry import ALGORITHMS
from byzmesh.compressors.registry import COMPRESSORS
from byzmesh.learning.models.registry import MODELS
from byzmesh.learning.optimizers.registry import OPTIMIZERS
from byzmesh.learning.tasks.registry import TASKS
from byzmesh.rules.registry import RULES, STEPS, WITHOUT_TOLERANCE

ROUNDS, QUICK_ROUNDS = 2000, 100
NETWORK_ROUNDS = {"cnn": (300, 50), "resnet18": (60, 0), "gru": (150, 30), "transformer": (150, 30)}
"""In full and in quick form, since their rounds are slow on a CPU. The quick form leaves out those with 0."""
LEAST = {"classification": 0.8, "multilabel": 0.7, "regression": 0.8, "language": 0.5}
METRIC = {"classification": "accuracy", "multilabel": "f1", "regression": "r2", "language": "accuracy"}


@dataclass(frozen=True)
class Case:
    """One component, with what it takes to run it at all."""

    kind: str
    name: str
    rounds: int
    task: str = "classification"
    data: dict[str, Any] = field(default_factory=lambda: {"dataset": "digits"})

    def __str__(self) -> str:
        return f"--{self.kind} {self.name}"


@dataclass(frozen=True)
class Verdict:
    """Whether a case passed, and why."""

    passed: bool
    text: str


def cases(quick: bool) -> Iterator[Case]:
    rounds = QUICK_ROUNDS if quick else ROUNDS
    names = {
        "rule": [*RULES.functions, *(f"{step}+tm" for step in STEPS.functions)],
        "algorithm": ALGORITHMS.functions,
        "compress": COMPRESSORS.functions,
        "optimizer": OPTIMIZERS.functions,
    }
    for kind, some in names.items():
        yield from (Case(kind, name, rounds) for name in some)
    for name, model in MODELS.functions.items():
        task = "language" if hasattr(model, "on_tokens") else "classification"
        if length := NETWORK_ROUNDS[name][quick] if name in NETWORK_ROUNDS else rounds:
            yield Case("model", name, length, task, {"dataset": data_for(task)})
    for name, kind in TASKS.items():
        length = NETWORK_ROUNDS[kind.model][quick] if kind.model in NETWORK_ROUNDS else rounds
        yield Case("task", name, length, name, {"dataset": data_for(name)})


def data_for(task: str) -> Any:
    """Digits, or drawn data that a right model predicts almost perfectly."""
    rng = np.random.default_rng(0)
    x, weights = rng.normal(size=(2000, 10)), rng.normal(size=(10, 4))
    if task == "regression":
        return x, 293.15 + 20 * (x @ weights[:, 0] + 0.3 * rng.normal(size=len(x)))
    if task == "multilabel":
        return x, (x @ weights > 0).astype(int)
    if task == "language":
        tokens = (rng.integers(12, size=(400, 1)) + 5 * np.arange(5)) % 12
        return tokens[:, :-1], tokens[:, 1:]
    return "digits"


def summary_of(**settings: Any) -> dict[str, Any]:
    with tempfile.TemporaryDirectory() as folder, redirect_stdout(io.StringIO()), redirect_stderr(io.StringIO()):
        lean = {"transport": "inproc", "eval_every": settings["rounds"], "checkpoint_every": 0}
        return byzmesh.run(byzmesh.Experiment(**settings, **lean, out=folder, quiet=True, no_report=True)).summary


@cache
def alone(rounds: int, byz: int) -> float:
    return summary_of(dataset="digits", rule="none", rounds=rounds, byz=byz)["local_test_accuracy"]


def judged(case: Case, byz: int) -> Verdict:
    try:
        summary = summary_of(**case.data, **{case.kind: case.name}, rounds=case.rounds, byz=byz)
    except byzmesh.BadInput as error:
        return Verdict(bool(re.search(r" --[a-z]", str(error))), f"refused: {error}")
    metric = METRIC[case.task]
    own, worst = summary[f"local_test_{metric}"], summary[f"worst_test_{metric}"]
    if summary["status"] != "finished":
        return Verdict(False, summary["status"])
    text = f"{metric} {own:.3f}, worst {worst:.3f}"
    if case.kind == "rule" and byz and (case.name in WITHOUT_TOLERANCE or summary["warnings"]):
        return Verdict(True, f"{text}, with no guarantee")
    if summary["warnings"]:
        return Verdict(False, f"{text}, warned: {summary['warnings'][0]}")
    if case.kind in ("rule", "algorithm", "compress") and str(case) != "--rule none":
        return Verdict(own > alone(case.rounds, byz), f"{text}, alone {alone(case.rounds, byz):.3f}")
    return Verdict(own >= (0.5 if case.name == "none" else LEAST[case.task]), text)


def main(quick: bool) -> int:
    failures = 0
    for case in cases(quick):
        for byz in (0, 2):
            verdict = judged(case, byz)
            failures += not verdict.passed
            print(f"{'ok' if verdict.passed else 'FAILS':6}{case!s:32}--byz {byz}  {verdict.text}", flush=True)
    print(f"{failures} failed.")
    return int(failures > 0)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--quick", action="store_true", help="Fewer rounds, and no ResNet.")
    sys.exit(main(parser.parse_args().quick))
