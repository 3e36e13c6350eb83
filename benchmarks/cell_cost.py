"""The processor time of a sweep's cell, as a ratio to a released commit's. Ends with code 1 above one half.

python benchmarks/cell_cost.py COMMIT [--repeats 3]

A cell is an attacked run of the paper's size, with its planning, its data and its evaluation. It needs MNIST.
"""

import argparse
import csv
import json
import os
import resource
import subprocess
import sys
import tempfile
from pathlib import Path
from statistics import median

from against_release import ROOT, unpacked
from watching import SECONDS

BASE = {"dataset": "mnist", "split": "reshuffled", "samples": 500, "rounds": 1000, "beta": 0.01, "byz": 2}
PAIRS = [("tm", "alie"), ("ios", "sign-flip"), ("scc", "gaussian"), ("ios", "duplicate")]


def swept(tree: Path, base: dict, pairs: list[tuple[str, str]]) -> tuple[float, list[str]]:
    """The processor seconds of a sweep and of all its processes, and its cells' hashes."""
    with tempfile.TemporaryDirectory() as folder:
        grid = [{"rule": rule, "attack": attack} for rule, attack in pairs]
        Path(folder, "s.json").write_text(json.dumps({"format": 1, "base": base, "grid": grid}))
        command = [sys.executable, "-m", "launcher", "sweep", "s.json", "--out", "out", "--jobs", "1"]
        before, environment = resource.getrusage(resource.RUSAGE_CHILDREN), os.environ | {"PYTHONPATH": str(tree)}
        subprocess.run(command, cwd=folder, env=environment, capture_output=True, check=True, timeout=SECONDS)
        after, rows = resource.getrusage(resource.RUSAGE_CHILDREN), Path(folder, "out", "results.csv").read_text()
    return sum(after[:2]) - sum(before[:2]), [row["model_sha256"] for row in csv.DictReader(rows.splitlines())]


def per_cell(tree: Path) -> tuple[float, list[str]]:
    """What a sweep pays only once, for its imports and its report, is taken from a sweep of one short cell."""
    (seconds, hashes), (once, _) = swept(tree, BASE, PAIRS), swept(tree, BASE | {"rounds": 1}, PAIRS[:1])
    return (seconds - once) / len(PAIRS), hashes


def main(commit: str, repeats: int) -> None:
    with tempfile.TemporaryDirectory() as folder:
        found: dict[Path, list[tuple[float, list[str]]]] = {unpacked(commit, Path(folder)): [], ROOT: []}
        for turn in range(repeats):
            for tree in list(found)[:: (-1) ** turn]:
                found[tree].append(per_cell(tree))
    old, new = ([seconds for seconds, _ in side] for side in found.values())
    ratios = sorted(now / then for then, now in zip(old, new, strict=True))
    same = len({tuple(hashes) for side in found.values() for _, hashes in side}) == 1
    print(f"A cell takes {median(new):.1f} s against {median(old):.1f}, with {'the same' if same else 'OTHER'} bits.")
    print(f"The ratio is {median(ratios):.2f}, from {ratios[0]:.2f} to {ratios[-1]:.2f}. The target is 0.5.")
    sys.exit(median(ratios) > 0.5 or not same)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("commit")
    parser.add_argument("--repeats", type=int, default=3)
    main(**vars(parser.parse_args()))
