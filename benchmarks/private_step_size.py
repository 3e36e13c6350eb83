"""How far is the default step size under `--privacy` from the best one?

python benchmarks/private_step_size.py

Each case runs with its default, with that of the same run without privacy, and with ever smaller parts of the latter.
The figures are the test loss and the accuracy of the agents' own models. None of these cases served to fit the default.
"""

from __future__ import annotations

from pathlib import Path
from typing import Any

from defaults import data_for, summary_of

from byzmesh import Experiment
from launcher.planning.draft import draw_plan

OWN_MODEL = f"{Path(__file__).parents[1] / 'examples' / 'my_model.py'}:MyModel"
BASE = {"dataset": "mnist", "samples": 100, "rounds": 300, "privacy": "epsilon=1", "seed": 1, "eval_samples": 2000}
NETWORK = {"agents": 4, "rounds": 100, "privacy": "epsilon=0.5"}
DIVISORS = (1, 3, 10, 30, 100, 300, 1000)
CASES: dict[str, dict[str, Any]] = {
    "`softmax`": {},
    "ε = 3": {"privacy": "epsilon=3"},
    "ε = 0.5, all of MNIST": {"privacy": "epsilon=0.5", "samples": None, "rounds": 2000},
    "`clip=5`": {"privacy": "epsilon=3,clip=5"},
    "`clip=0.2`": {"privacy": "epsilon=1,clip=0.2"},
    "`--batch-size 8`": {"batch_size": 8},
    "`--schedule constant`": {"schedule": "constant"},
    "`--local-steps 5`": {"local_steps": 5},
    "`--optimizer adam`": {"optimizer": "adam", "privacy": "epsilon=0.5"},
    "`--rule none`, ε = 3": {"rule": "none", "privacy": "epsilon=3"},
    "`--algorithm fedavg`": {"algorithm": "fedavg"},
    "`--byz 2`, ε = 2": {"byz": 2, "privacy": "epsilon=2"},
    "a ring of 30, 1,000 rounds": {"topology": "ring", "agents": 30, "rounds": 1000},
    "a torus of 64": {"topology": "torus", "agents": 64},
    "`mlp`": {"model": "mlp"} | NETWORK,
    "`cnn` on digits": {"model": "cnn", "dataset": "digits"} | NETWORK,
    "a model of one's own": {"model": OWN_MODEL} | NETWORK,
    "`gru` on drawn tokens": {"model": "gru", "dataset": data_for("language"), "samples": 50} | NETWORK,
}


def measured(settings: dict[str, Any]) -> tuple[float, float]:
    summary = summary_of(**settings)
    return summary["local_test_loss"] or float("inf"), summary["local_test_accuracy"] or 0.0


def default_step_size(settings: dict[str, Any]) -> float:
    return draw_plan(Experiment(**settings), None).plan.settings.lr


def main() -> None:
    print("| case | default `--lr` | its loss and accuracy | with the default of a plain run | with the best `--lr` |")
    print("|---|--:|--:|--:|--:|")
    for name, case in CASES.items():
        settings = BASE | case
        lr, plain = default_step_size(settings), default_step_size(settings | {"privacy": "none"})
        tried = [measured(settings | {"lr": plain / divisor}) for divisor in DIVISORS]
        cells = (f"{loss:.2f}, {accuracy:.0%}" for loss, accuracy in (measured(settings), tried[0], min(tried)))
        print(f"| {name} | {lr:g} | {' | '.join(cells)} |", flush=True)


if __name__ == "__main__":
    main()
