"""Where the agents' processor time goes, beside the floor's. Needs MNIST and Linux's perf. Prints a Markdown table.

python benchmarks/where.py [--repeats 3]
"""

from __future__ import annotations

import argparse
import json
import re
import shutil
import subprocess
import sys
import tempfile
import time
from collections import Counter
from pathlib import Path

import psutil
from run import ATTACKED, Measurements, interleaved
from watching import SECONDS, launch_command

ROUNDS, AGENTS = 4000, 10
SETTLE_SECONDS, WINDOW_SECONDS, MICROSECONDS_PER_SAMPLE = 3, 4, 500
PARTS = {
    "kernel": "kernel",
    "interpreter": r"^(lib)?python",
    "libzmq and pyzmq": "zmq",
    "NumPy and BLAS": "multiarray|blas",
    "C library": r"^libc[.-]",
    "other": "",
}


def profiled(command: list[str], folder: Path) -> Measurements:
    """Microseconds per agent and round, by shared object: its share of the window, times the whole run's pace."""
    record = str(folder / "perf.data")
    with psutil.Popen(command, stdout=subprocess.PIPE, stderr=subprocess.DEVNULL) as job:
        try:
            deadline = time.monotonic() + 60
            while len(agents := _agents(job)) < AGENTS:
                if time.monotonic() > deadline or job.poll() is not None:
                    sys.exit(f"{' '.join(command)} did not start its agents.")
                time.sleep(0.1)
            time.sleep(SETTLE_SECONDS)
            sampling = ["-e", "cpu-clock", "-c", str(1000 * MICROSECONDS_PER_SAMPLE), "-p", ",".join(agents)]
            _perf("record", *sampling, "-o", record, "sleep", str(WINDOW_SECONDS))
            if len(_agents(job)) < AGENTS:
                sys.exit("The job ended while it was being sampled. Raise ROUNDS.")
            pace = json.loads(job.communicate(timeout=SECONDS)[0])["ms_per_round"]
        finally:
            for process in [*job.children(recursive=True), job] if job.poll() is None else []:
                process.kill()
    samples = Counter[str]()
    for count, name in re.findall(r"^ *\S+% +(\d+) +(\S+)", _perf("report", "-i", record, "-n", "-s", "dso"), re.M):
        samples[next(part for part, pattern in PARTS.items() if re.search(pattern, name))] += int(count)
    agent_rounds = AGENTS * 1000 * WINDOW_SECONDS / pace
    spent = {part: MICROSECONDS_PER_SAMPLE * samples[part] / agent_rounds for part in PARTS}
    available = 1000 * pace * len(psutil.Process().cpu_affinity()) / AGENTS
    return spent | {"idle, reader and launcher": available - sum(spent.values()), "in all": available}


def _agents(job: psutil.Process) -> list[str]:
    """Only they have sockets that listen."""
    family = job.children(recursive=True)
    return [str(each.pid) for each in family if any(c.status == psutil.CONN_LISTEN for c in each.net_connections())]


def _perf(*arguments: str) -> str:
    done = subprocess.run(["perf", *arguments], capture_output=True, text=True, timeout=SECONDS)
    return done.stdout if done.returncode == 0 else sys.exit(done.stderr)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--repeats", type=int, default=3)
    repeats = parser.parse_args().repeats
    if not shutil.which("perf"):
        sys.exit("This needs Linux's perf. Install it: Debian calls it linux-perf.")

    def job(*flags: str, floor: bool = False) -> Measurements:
        with tempfile.TemporaryDirectory() as name:
            bare = [sys.executable, str(Path(__file__).with_name("floor.py")), str(ROUNDS)]
            return profiled(bare if floor else launch_command(f"{name}/run", ROUNDS, "--no-report", *flags), Path(name))

    work = {"the floor": lambda: job(floor=True), "`zmq`": job, "attacked": lambda: job(*ATTACKED)}
    found = interleaved(work, repeats)
    print(f"| µs per agent and round | {' | '.join(found)} |\n|---|{'--:|' * len(found)}")
    for part in found["the floor"]:
        print(f"| {part} | {' | '.join(f'{each[part]:.0f}' for each in found.values())} |")


if __name__ == "__main__":
    main()
