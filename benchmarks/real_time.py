"""Stragglers, simulated time, attacks outside lock-step and churn, on MNIST. Prints Markdown tables.

python benchmarks/real_time.py [straggler] [simulation] [attack] [churn]
"""

from __future__ import annotations

import contextlib
import io
import sys
import tempfile
import time
from pathlib import Path
from statistics import mean
from typing import Any

import byzmesh

TARGET = 0.88
TEN_MS = "time=10ms"
SLOW = {"compute": [TEN_MS, "3:time=100ms"], "sync": "async", "duration": 2}
FRESH = f"{Path(__file__).resolve().parents[1]}/examples/fresh_mean.py:fresh_mean"
PACED: dict[str, dict[str, Any]] = {
    "`async`, no straggler": SLOW | {"compute": TEN_MS},
    "`full`": SLOW | {"sync": "full", "duration": 8},
    "`async`": SLOW,
    "`async` with `fresh_mean`": SLOW | {"rule": FRESH},
}
SIMULATED = {
    "`--link delay=50ms`": {"link": "delay=50ms"},
    "`--link rate=5mbit,delay=10ms,jitter=5ms`": {"link": "rate=5mbit,delay=10ms,jitter=5ms"},
    "`--compute time=40ms,jitter=20ms --byz 2`": {"compute": "time=40ms,jitter=20ms", "byz": 2},
    "`--sync quorum:missing=2 --compute time=30ms,jitter=15ms --link delay=20ms,jitter=10ms`": {
        "sync": "quorum:missing=2",
        "compute": "time=30ms,jitter=15ms",
        "link": "delay=20ms,jitter=10ms",
    },
    "`--sync stale:rounds=2 --compute time=10ms --link delay=120ms`": {
        "sync": "stale:rounds=2",
        "compute": TEN_MS,
        "link": "delay=120ms",
    },
    "`--sync async --compute time=20ms --compute 3:time=50ms`": {
        "sync": "async",
        "compute": ["time=20ms", "3:time=50ms"],
    },
}


def run(**settings: Any) -> byzmesh.Results:
    with tempfile.TemporaryDirectory() as out, contextlib.redirect_stdout(io.StringIO()):
        return byzmesh.run(byzmesh.Experiment(dataset="mnist", out=out, quiet=True, no_report=True, **settings))


def straggler() -> None:
    print(f"| | steps per second of the other nine | seconds to {TARGET:.0%} on `zmq` | simulated |\n|---|--:|--:|--:|")
    for name, settings in PACED.items():
        found = [run(seed=seed, eval_interval=0.1, **settings) for seed in range(3)]
        steps = mean(agent["steps"] for each in found for agent in each.summary["agents"] if agent["id"] != 3)
        simulated = [run(seed=seed, eval_interval=0.1, transport="inproc", **settings) for seed in range(3)]
        times = (", ".join(map(seconds_to_target, runs)) for runs in (found, simulated))
        print(f"| {name} | {steps / settings['duration']:.0f} |", *(f"{each} |" for each in times), flush=True)


def seconds_to_target(results: byzmesh.Results) -> str:
    return next((f"{row['seconds']:g}" for row in results.metrics if row["local_test_accuracy"] >= TARGET), "never")


def simulation() -> None:
    print("| 100 rounds | measured on `zmq` | simulated on `inproc` | ratio |\n|---|--:|--:|--:|")
    for name, settings in SIMULATED.items():
        real, virtual = (run(transport=each, rounds=100, **settings).summary["seconds"] for each in ("zmq", "inproc"))
        print(f"| {name} | {real:.2f} s | {virtual:.2f} s | {virtual / real:.2f} |", flush=True)
    began = time.monotonic()
    summary = run(transport="inproc", duration="1h", link="delay=2s,jitter=1s").summary
    print(f"\nAn hour at delay=2s,jitter=1s: {summary['round']:,} rounds in {time.monotonic() - began:.1f} s.")


def attack() -> None:
    print("| `sign-flip` on `zmq` | `--compute` | `mean` | `ios` | attackers' messages used |\n|---|---|--:|--:|--:|")
    for sync, compute in ((sync, compute) for sync in ("full", "quorum", "async") for compute in ((), TEN_MS)):
        found = [run(byz=2, sync=sync, compute=compute, rule=rule, rounds=500).summary for rule in ("mean", "ios")]
        accuracies = " | ".join(f"{each['local_test_accuracy']:.1%}" for each in found)
        used = "all" if found[0]["attackers_used"] is None else f"{found[0]['attackers_used']:.0%}"
        print(f"| `{sync}` | {compute or 'none'} | {accuracies} | {used} |", flush=True)


def churn() -> None:
    print("| seed | agents present | accuracy | without churn |\n|--:|--:|--:|--:|")
    for seed in range(3):
        churned, whole = (run(churn=each, seed=seed, eval_every=20) for each in ("leave=0.0125,away=20", ()))
        present = mean(row["honest_agents"] for row in churned.metrics)
        print(
            f"| {seed} | {present:.1f} |",
            *(f"{each.summary['local_test_accuracy']:.2%} |" for each in (churned, whole)),
            flush=True,
        )


PARTS = {part.__name__: part for part in (straggler, simulation, attack, churn)}

if __name__ == "__main__":
    for part in sys.argv[1:] or PARTS:
        PARTS[part]()
        print()
