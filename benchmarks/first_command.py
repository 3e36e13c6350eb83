"""The README's first command on MNIST, over twenty seeds and five attacks.

python benchmarks/first_command.py [--rule NAME] [--validation]

No run may warn, leave an agent below 50% or end below training alone, and seed 0 must end above 85%.
With --validation it judges on training data that is held out, which is how a default is to be chosen.
"""

from __future__ import annotations

import argparse
import sys
import tempfile
from pathlib import Path
from statistics import fmean
from typing import Any

import numpy as np

import byzmesh
from byzmesh.data.dataset import Source
from byzmesh.data.datasets.mnist import mnist
from launcher.planning.data import data_folder
from launcher.planning.draft import draw_plan

ATTACKS = ("gaussian", "alie", "sign-flip", "duplicate", "constant")
SEEDS, HELD_OUT = 20, 5000


def held_out_mnist(folder: Path) -> str:
    """MNIST's training set alone, with a part of it in place of the test set."""
    train = mnist(Source(data_folder(None))).train
    held, kept = np.split(np.random.default_rng(0).permutation(len(train)), [HELD_OUT])
    path = folder / "held-out.npz"
    np.savez(path, x_train=train.x[kept], y_train=train.y[kept], x_test=train.x[held], y_test=train.y[held])
    return f"{path}:as_image=true"


def main(rule: str | None, validation: bool) -> int:
    with tempfile.TemporaryDirectory() as scratch:
        base: dict[str, Any] = {"topology": "er", "p": 0.7, "byz": 2, "eval_every": 2000, "checkpoint_every": 0}
        base["dataset"] = held_out_mnist(Path(scratch)) if validation else "mnist"
        grid = [{"rule": [rule], "attack": list(ATTACKS)}, {"rule": ["none"], "attack": ["absent"]}]
        study = byzmesh.sweep({"base": base, "grid": grid, "seeds": SEEDS}, Path(scratch, "sweep"), quiet=True)
    alone = {row["seed"]: row["local_test_accuracy"] for row in study.results if row["rule"] == "none"}
    faults = [f"Seed {seed} warns: {text}" for seed in range(SEEDS) for text in warnings_of(rule, seed)]
    print("| attack | own models, mean | lowest run | lowest agent | least lead over training alone | seed 0 |")
    print("|---|--:|--:|--:|--:|--:|")
    for attack in ATTACKS:
        runs = {row["seed"]: row for row in study.results if row["attack"] == attack}
        own = {seed: row["local_test_accuracy"] for seed, row in runs.items()}
        worst = min(row["worst_test_accuracy"] for row in runs.values())
        lead = min(own[seed] - alone[seed] for seed in own)
        figures = (fmean(own.values()), min(own.values()), worst, lead, own[0])
        print(f"| `{attack}` | {' | '.join(f'{100 * each:.1f}' for each in figures)} |")
        checks = {"an agent is below 50%": worst < 0.5, "a run is below training alone": lead < 0}
        checks["seed 0 is not above 85%"] = own[0] <= 0.85
        checks["a run did not finish"] = any(row["status"] != "finished" for row in runs.values())
        faults += [f"Under {attack}, {text}." for text, fails in checks.items() if fails]
    print(f"\nTraining alone gives {100 * fmean(alone.values()):.1f}.")
    print("\n".join(faults) or "All checks hold.")
    return int(bool(faults))


def warnings_of(rule: str | None, seed: int) -> list[str]:
    """Those of the plan, under any of the attacks."""
    experiments = (byzmesh.Experiment(dataset="mnist", byz=2, rule=rule, attack=each, seed=seed) for each in ATTACKS)
    return [text for each in experiments for text in draw_plan(each, None).plan.warnings]


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--rule", help="Another rule than the default.")
    parser.add_argument("--validation", action="store_true", help="Leave the test set unseen.")
    arguments = parser.parse_args()
    sys.exit(main(arguments.rule, arguments.validation))
