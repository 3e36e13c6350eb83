"""Every speed and memory target, each beside its baseline from the same run. Needs MNIST. Prints a Markdown table.

python benchmarks/run.py [--repeats 5] [--long-repeats 1] [--only rounds,rules,exchange,scale,long,start]
"""

from __future__ import annotations

import argparse
import subprocess
import sys
import time
from collections.abc import Callable, Iterator
from statistics import median

from watching import LAUNCH, launched, script, watched

ATTACKED = ("--byz", "2", "--rule", "ios", "--attack", "alie")
Measurements = dict[str, float]
Row = tuple[str, str, float, str, float | None]
"""The work, what was measured, the figure, its unit, and the most that it may be."""
WORST = {"missed": max, "private": max, "test_accuracy": min}
"""Measurements of which a median could hide a failure."""


def interleaved(work: dict[str, Callable[[], Measurements]], repeats: int) -> dict[str, Measurements]:
    """Medians. The jobs take turns, so that a drift in the machine's speed meets all of them alike."""
    runs = [{name: job() for name, job in work.items()} for _ in range(repeats)]
    print(runs, file=sys.stderr)
    return {name: {key: _summed_up(key, [run[name][key] for run in runs]) for key in runs[0][name]} for name in work}


def _summed_up(key: str, values: list[float]) -> float:
    if not isinstance(values[0], str):
        return WORST.get(key, median)(values)
    return values[0] if len(set(values)) == 1 else sys.exit(f"Runs of one job differ in {key}: {values}")


def ratio(work: str, ours: float, theirs: float, baseline: str, target: float | None) -> Row:
    return work, f"{ours:,.2f} ms against {theirs:,.2f}", ours / theirs, f"× {baseline}", target


def rounds(repeats: int) -> Iterator[Row]:
    work = {
        "floor": lambda: script("floor.py", 1000),
        "zmq": lambda: launched(1000),
        "tuned": lambda: script("floor.py", 1000, "tuned"),
        "attacked": lambda: launched(1000, *ATTACKED),
        "loop": lambda: script("plain_loop.py", 1000),
        "inproc": lambda: launched(1000, "--transport", "inproc"),
    }
    found = interleaved(work, repeats)
    if (worst := min(each["test_accuracy"] for each in found.values())) < 0.89:
        sys.exit(f"A job reached only {worst:.1%}, so the jobs did not do the same work.")
    statuses = {found[name]["status"] for name in ("zmq", "attacked", "inproc")}
    if statuses != {"finished"} or found["zmq"]["model_sha256"] != found["inproc"]["model_sha256"]:
        sys.exit("A run did not finish, or the transports gave different bits.")
    pace = {name: each["ms_per_round"] for name, each in found.items()}
    yield ratio("reference job on `zmq`", pace["zmq"], pace["floor"], "the floor", 1.25)
    yield ratio("", pace["zmq"], pace["tuned"], "the tuned floor", None)
    yield ratio("", pace["zmq"], pace["loop"], "the plain loop", 1)
    yield ratio("the same with 2 attackers, `ios`, `alie`", pace["attacked"], pace["floor"], "the floor", 2)
    yield ratio("reference job on `inproc`", pace["inproc"], pace["loop"], "the plain loop", 0.25)


def rules(repeats: int) -> Iterator[Row]:
    for name, baseline in (("tm", "a sort"), ("ios", "a loop of norms and copies")):
        found = script("rules.py", name, repeats)
        work = f"`{name}` on 7 vectors of 11 million floats"
        yield ratio(work, found["ms"], found["baseline_ms"], baseline, 1 / 8)
        yield "", "peak memory beyond its inputs", found["vectors"], "vectors", 2


def exchange(repeats: int) -> Iterator[Row]:
    found = interleaved({how: lambda how=how: script("exchange.py", how) for how in ("bare", "byzmesh")}, repeats)
    yield ratio("45 MB models among 4 agents", found["byzmesh"]["ms"], found["bare"]["ms"], "bare ZeroMQ", 1.5)


def scale(repeats: int) -> Iterator[Row]:
    def job(agents: int) -> Measurements:
        return watched(340, "--agents", agents, "--byz", agents // 20, "--topology", "regular:degree=6", read_at=300)

    found = interleaved({"100": lambda: job(100), "1000": lambda: job(1000)}, repeats)
    small, large = (found[name]["ms_per_round"] * 1000 / (3 * int(name)) for name in found)
    yield "1,000 agents against 100", f"{large:.0f} µs per edge and round against {small:.0f}", large / small, "×", 1.5
    yield "", "missed, at either size", sum(each["missed"] for each in found.values()), "messages", 0
    yield "", "private memory of the largest agent", max(each["private"] for each in found.values()), "MB", 18
    yield "", "all 1,000 have done a round after", found["1000"]["first"], "s", 60


def long(repeats: int) -> Iterator[Row]:
    def job(rounds: int) -> Measurements:
        return watched(rounds, "--eval-every", 100, read_at=rounds - 300)

    found = interleaved({"short": lambda: job(2000), "long": lambda: job(20_000)}, repeats)
    short, longer = found["short"], found["long"]
    # "The same" is taken as within a tenth.
    yield ratio("20,000 rounds against 2,000", longer["ms_per_round"], short["ms_per_round"], "", 1.1)
    yield "", f"{longer['pss']:.0f} MB against {short['pss']:.0f}", longer["pss"] / short["pss"], "×", 1.1


def start(repeats: int) -> Iterator[Row]:
    def timed(*flags: str) -> Measurements:
        began = time.perf_counter()
        done = subprocess.run([LAUNCH, *flags], capture_output=True, text=True, timeout=60)
        if done.returncode != (0 if "--help" in flags else 2):
            sys.exit(done.stderr)
        return {"seconds": time.perf_counter() - began}

    refusals = (["--help"], ["--agnets", "3"], ["--rule", "iso"])
    work = {" ".join(flags): lambda flags=flags: timed(*flags) for flags in refusals}
    found = interleaved(work | {"default": lambda: watched(2000, read_at=400, interrupt=True)}, repeats)
    for flags in work:
        yield f"`launch {flags}`", "", found[flags]["seconds"], "s", 0.5
    yield "the default command", "all have done a round after", found["default"]["first"], "s", 4
    yield "", "total PSS", found["default"]["pss"], "MB", 500
    yield "", "Ctrl-C to exit, report included", found["default"]["stop"], "s", 3


def main() -> None:
    groups = {group.__name__: group for group in (rounds, rules, exchange, scale, long, start)}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--repeats", type=int, default=5)
    parser.add_argument("--only", default=",".join(groups))
    parser.add_argument("--long-repeats", type=int, default=1, help="for scale and long, which take minutes each")
    options = parser.parse_args()
    print("| work | measured | result | target | met |\n|---|---|--:|--:|---|")
    for group in [groups[name] for name in options.only.split(",")]:
        repeats = options.long_repeats if group in (scale, long) else options.repeats
        for work, measured, figure, unit, target in group(repeats):
            verdict = " | " if target is None else f"≤ {target:g} | {'yes' if figure <= target else '**no**'}"
            print(f"| {work} | {measured} | {figure:.3g} {unit} | {verdict} |", flush=True)


if __name__ == "__main__":
    main()
