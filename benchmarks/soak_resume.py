"""Kill runs at random moments, resume them, and compare each with an unbroken run.

python benchmarks/soak_resume.py [--attempts 20] [--seed 0] [-- FLAGS]

Further flags of `launch` go after `--`, and win over those of the usual job.
"""

from __future__ import annotations

import argparse
import csv
import json
import random
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import psutil

from byzmesh.runlog.records.journals import parse

LAUNCH = str(Path(sys.executable).with_name("launch"))
JOB = ["--dataset", "digits", "--agents", "6", "--byz", "1", "--attack", "alie", "--link", "loss=0.02", "--no-report"]
JOB += ["--rounds", "1000", "--eval-every", "30", "--checkpoint-every", "7"]
SECONDS = 300


def finish(*arguments: str) -> dict:
    return json.loads(
        subprocess.check_output([LAUNCH, *arguments, "--json"], stderr=subprocess.DEVNULL, timeout=SECONDS)
    )


def starts(folder: Path) -> list[int]:
    journal = folder / "agents" / "0" / "journal.jsonl"
    records = parse(journal.read_bytes()) if journal.exists() else []
    return [record["round"] for record in records if record["event"] == "start"]


def kill_after(arguments: list[str], folder: Path, seconds: float) -> None:
    """SIGKILL the launcher, and with it everything, that long after its first agent has started."""
    before, deadline = len(starts(folder)), time.monotonic() + SECONDS
    with psutil.Popen([LAUNCH, *arguments], stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL) as launcher:
        while len(starts(folder)) == before and launcher.poll() is None and time.monotonic() < deadline:
            time.sleep(0.005)
        time.sleep(seconds)
        if launcher.poll() is None:
            family = launcher.children(recursive=True)
            launcher.kill()
            psutil.wait_procs(family, timeout=2)


def untimed(folder: Path) -> list[dict[str, str]]:
    """The metrics without their measured seconds."""
    return [row | {"seconds": ""} for row in csv.DictReader((folder / "metrics.csv").read_text().splitlines())]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--attempts", type=int, default=20)
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument("flags", nargs="*")
    options = parser.parse_args()
    rng, failures, job = random.Random(options.seed), 0, [*JOB, *options.flags]
    with tempfile.TemporaryDirectory() as scratch:
        unbroken = finish(*job, "--out", f"{scratch}/unbroken")
        span = unbroken["ms_per_round"]  # seconds for the 1,000 rounds
        for attempt in range(options.attempts):
            folder = Path(scratch) / str(attempt)
            kill_after([*job, "--out", str(folder)], folder, rng.uniform(0, 0.7 * span))
            if attempt % 4 == 0:  # the resumed run is killed too
                kill_after(["resume", str(folder)], folder, rng.uniform(0, 0.25 * span))
            summary = finish("resume", str(folder))
            same = all(summary[key] == unbroken[key] for key in ("status", "model_sha256"))
            same &= untimed(folder) == untimed(Path(scratch, "unbroken"))
            failures += not same
            print(
                f"attempt {attempt}: started at rounds {starts(folder)}: {'same' if same else 'DIFFERENT'}", flush=True
            )
    sys.exit(f"{failures} of {options.attempts} attempts differed" if failures else 0)


if __name__ == "__main__":
    main()
