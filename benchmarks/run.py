"""Speed and memory, each beside its baseline in the same run. Needs MNIST. Prints a Markdown table.

python benchmarks/run.py [--repeats 5] [--rounds 2000]
"""

from __future__ import annotations

import argparse
import json
import signal
import subprocess
import sys
import tempfile
import time
from pathlib import Path
from statistics import median

import psutil

from agent.journal import parse

HERE = Path(__file__).parent
LAUNCH = [str(Path(sys.executable).with_name("launch")), "--dataset", "mnist", "--json"]
SECONDS = 600


def measured(command: list[str]) -> dict[str, float]:
    result: dict[str, float] = json.loads(subprocess.check_output(command, stderr=subprocess.DEVNULL, timeout=SECONDS))
    return result


def launched(*flags: str) -> dict[str, float]:
    with tempfile.TemporaryDirectory() as folder:
        return measured([*LAUNCH, "--out", folder, *flags])


def start_and_stop() -> dict[str, float]:
    """Seconds until every agent has done a round, total PSS in mid-run, and seconds from Ctrl-C to the exit."""
    with tempfile.TemporaryDirectory() as folder:
        began = time.time()
        command = [*LAUNCH, "--out", folder, "--rounds", "1000000"]
        with psutil.Popen(command, stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL) as launcher:
            try:
                while len(list(Path(folder).glob("gathered/*.json"))) < 5 and time.time() < began + SECONDS:
                    time.sleep(0.25)
                family = [launcher, *launcher.children(recursive=True)]
                memory = [process.memory_full_info() for process in family]
            finally:
                stopping = time.time()
                launcher.send_signal(signal.SIGINT)
                launcher.wait(SECONDS)
        stopped = time.time()
        journals = [parse(path.read_bytes()) for path in Path(folder).glob("agents/*/journal.jsonl")]
    first = max(next(record["time"] for record in journal if record["round"] > 0) for journal in journals)
    pss = sum(getattr(each, "pss", each.rss) for each in memory)  # only Linux reports PSS
    return {"first": first - began, "pss": pss / 1e6, "stop": stopped - stopping}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--repeats", type=int, default=5)
    parser.add_argument("--rounds", default="2000")
    options = parser.parse_args()
    rounds = ("--rounds", options.rounds)
    work = {
        "floor": lambda: measured([sys.executable, str(HERE / "floor.py"), options.rounds]),
        "plain loop": lambda: measured([sys.executable, str(HERE / "plain_loop.py"), options.rounds]),
        "`zmq`": lambda: launched(*rounds),
        "`inproc`": lambda: launched(*rounds, "--transport", "inproc"),
        "`zmq`, 2 attackers, `ios`, `alie`": lambda: launched(*rounds, "--byz", "2", "--attack", "alie"),
    }
    runs = [{name: job() for name, job in work.items()} for _ in range(options.repeats)]
    paces = {name: [run[name]["ms_per_round"] for run in runs] for name in work}
    print("| job | ms per round | range | × floor | × plain loop | test accuracy |\n|---|--:|--:|--:|--:|--:|")
    for name, values in paces.items():
        ratios = " | ".join(f"{median(values) / median(paces[base]):.2f}" for base in ("floor", "plain loop"))
        spread = f"{min(values):.2f} to {max(values):.2f}"
        print(f"| {name} | {median(values):.2f} | {spread} | {ratios} | {runs[0][name]['test_accuracy']:.1%} |")
    starts = [start_and_stop() for _ in range(options.repeats)]
    first, pss, stop = (median(start[key] for start in starts) for key in ("first", "pss", "stop"))
    print(f"\nFirst round after {first:.1f} s; {pss:.0f} MB total PSS; Ctrl-C to exit {stop:.1f} s.")


if __name__ == "__main__":
    main()
