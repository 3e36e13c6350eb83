"""Run a released commit and the working tree side by side. Ends with code 1 if their results differ.

python benchmarks/against_release.py COMMIT [--only results,stored]

Rounding may change between releases, so metrics must agree within 1e-4. All that is drawn or counted must be the same.
"""

from __future__ import annotations

import argparse
import json
import math
import shutil
import subprocess
import sys
import tempfile
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from watching import SECONDS

ROOT = Path(__file__).resolve().parents[1]
BASE = {"dataset": str(ROOT / "tests/support/cases/blobs.npz"), "byz": 2, "lr": 0.2, "rounds": 30, "eval_every": 10}
BASE |= {"transport": "inproc", "checkpoint_every": 10}
QUIET = {"quiet": True, "no_report": True}
BATCH_NORM = {"dataset": "digits", "model": "cnn:norm=batch", "agents": 6, "byz": 1, "lr": 0.02, "eval_samples": 100}
EXAMPLES = {kind: f"my_{kind}" for kind in ("rule", "attack", "dataset", "topology")} | {"model": "MyModel"}
VARIED = {
    "BatchNorm": BATCH_NORM,
    "BatchNorm, searched": BATCH_NORM | {"attack": "sign-flip:scale=search", "rule": "scc"},
    "BatchNorm, label-flip": BATCH_NORM | {"attack": "label-flip", "rule": "ubar", "momentum": 0.5},
    "dropout": {"model": "mlp:dropout=0.3", "local_steps": 2},
    "a model of several chunks": {"model": "mlp:hidden=5001", "rule": "nnm+cc", "attack": "alie", "eval_samples": 20},
    "momentum": {"momentum": 0.9, "local_steps": 3, "attack": "alie:start=15"},
    "rewiring": {"rewire": 4, "rule": "cc", "attack": "dissensus:scale=search"},
    "lossy links": {"link": "loss=0.2", "attack": "ipm"},
    "lossy links, no taps": {"link": "loss=0.2", "attack": "ipm", "knowledge": "local"},
    "diagnostics": {"diagnostics": True, "validation": 0.1, "init": 0.1},
    "examples": {kind: f"{ROOT}/examples/my_{kind}.py:{name}" for kind, name in EXAMPLES.items()} | {"agents": 8},
    "zmq": {"transport": "zmq", "attack": "ipm", "link": "loss=0.1"},
    "gloo": {"transport": "gloo", "attack": "label-flip", "agents": 6},
}
SAME = ("status", "edges", "shards", "traffic")
TOLERANCE = 1e-4
NUDGES = [bits * 2**-23 for bits in range(-8, 9) if bits]

Call = tuple[str, dict[str, Any]]
Row = tuple[str, str, bool]
"""What was compared, what was found, and whether that is right."""


def calls(tree: Path, work: list[Call]) -> list[Any]:
    """Make these calls with the code in `tree`, in a process of their own."""
    command = [sys.executable, str(Path(__file__).with_name("one_side.py")), str(tree)]
    done = subprocess.run(command, input=json.dumps(work), capture_output=True, text=True, timeout=SECONDS)
    return json.loads(done.stdout.splitlines()[-1]) if done.returncode == 0 else sys.exit(done.stderr)


def as_released(new: list[dict[str, Any]], old: list[dict[str, Any]]) -> list[dict[str, Any]]:
    """Rows without the columns that the release lacked."""
    return [{key: row[key] for key in row if key in old[0]} for row in new]


def compared(name: str, old: dict[str, Any], new: dict[str, Any]) -> Row:
    new = new | {"metrics": as_released(new["metrics"], old["metrics"])}
    if name.startswith("none under"):  # the release sent messages that nobody used
        new["traffic"] = old["traffic"]
    if (old["status"], new["status"]) == ("finished", "diverged"):  # the release took only NaN for that
        new["status"] = old["status"]
    if differing := [key for key in SAME if old[key] != new[key]]:
        return name, f"differs in {', '.join(differing)}", False
    gap = largest_gap(old["metrics"], new["metrics"])
    return name, f"{gap:.1e} apart", gap <= TOLERANCE


def largest_gap(old: list[dict[str, Any]], new: list[dict[str, Any]]) -> float:
    """Between two tables. A figure above 1 is compared by its share, and anything but a figure must be the same."""
    gaps = [0.0]
    for theirs, ours in zip(old, new, strict=True):
        for key in theirs.keys() - {"model_sha256"}:
            if isinstance(theirs[key], float) and isinstance(ours[key], float):
                gaps.append(abs(ours[key] - theirs[key]) / max(1, abs(theirs[key])))
            elif theirs[key] != ours[key]:
                gaps.append(math.inf)
    return max(gaps)


def results(release: Path, scratch: Path) -> Iterator[Row]:
    """Every rule under every value attack, and then the settings that take other paths."""
    ((rules, attacks),) = calls(release, [("components", {})])
    rules += ["scc:tau=adaptive", "nnm+tm", "arc+ios"]
    attacks += [f"{name}:scale=search" for name in ("alie", "sign-flip", "dissensus", "spectral")]
    attacks += ["gaussian:start=12", "absent:start=12"]
    jobs = {f"{rule} under {attack}": {"rule": rule, "attack": attack} for rule in rules for attack in attacks} | VARIED
    work = [("run", BASE | QUIET | job) for job in jobs.values()]
    rows = []
    for name, call, old, new in zip(jobs, work, calls(release, work), calls(ROOT, work), strict=True):
        _, found, right = compared(name, old, new)
        if not right:
            found += f"; the earlier commit moves by {_sensitivity(release, call, old):.1e} under a nudge"
        rows.append((name, found, right))
    pairs, others = rows[: -len(VARIED)], rows[-len(VARIED) :]
    same = sum(right for *_, right in pairs)
    yield f"{len(rules)} rules under {len(attacks)} attacks", f"{same} of {len(pairs)} agree", same == len(pairs)
    yield from [row for row in pairs if not row[2]] + others


def _sensitivity(release: Path, call: Call, found: dict[str, Any]) -> float:
    """How far the metrics move when only the step size's last bits change. That is far where a run meets a tie."""
    function, settings = call
    nudged = [(function, settings | {"lr": settings["lr"] * (1 + nudge)}) for nudge in NUDGES]
    return max(largest_gap(found["metrics"], each["metrics"]) for each in calls(release, nudged))


def stored(release: Path, scratch: Path) -> Iterator[Row]:
    """The working tree opens what the release wrote, and must end where the release ends without a break."""
    jobs = {str(scratch / f"run-{n}"): BASE | QUIET | job for n, job in enumerate(VARIED.values())}
    short = calls(release, [("run", job | {"out": folder, "rounds": 20}) for folder, job in jobs.items()])
    whole = calls(release, [("run", job) for job in jobs.values()])
    for folder in jobs:  # as if it had been killed before its last round was saved
        shutil.copytree(folder, f"{folder}-cut")
        for path in Path(f"{folder}-cut").rglob("0000020.*"):
            path.unlink()
    steps = {
        "report on": (short, [("report", {"folder": folder, "quiet": True}) for folder in jobs]),
        "resume": (short, [("resume", {"folder": f"{folder}-cut", "trust": True, **QUIET}) for folder in jobs]),
        "extend": (whole, [("resume", {"folder": folder, "rounds": 30, "trust": True, **QUIET}) for folder in jobs]),
    }
    for step, (wanted, work) in steps.items():
        rows = list(map(compared, [f"{step} {name}" for name in VARIED], wanted, calls(ROOT, work)))
        same = sum(right for *_, right in rows)
        yield f"{step} its run folders", f"{same} of {len(rows)} agree", same == len(rows)
        yield from [row for row in rows if not row[2]]
    yield _sweep(release, scratch)


def _sweep(release: Path, scratch: Path) -> Row:
    def swept(tree: Path, seeds: int, out: str, **more: Any) -> list[dict[str, Any]]:
        grid = {"rule": ["tm", f"{ROOT}/examples/my_rule.py"], "attack": ["alie", f"{ROOT}/examples/my_attack.py"]}
        (path := scratch / "sweep.json").write_text(json.dumps({"base": BASE, "grid": grid, "seeds": seeds}))
        return calls(tree, [("sweep", {"path": str(path), "out": str(scratch / out), "quiet": True, **more})])[0]

    swept(release, 1, "begun")
    done = {path: path.stat().st_mtime_ns for path in scratch.glob("begun/cells/*.json")}
    whole = swept(release, 2, "whole")
    same = largest_gap(whole, swept(ROOT, 2, "begun", old_cells="keep")) <= TOLERANCE
    kept = sum(path.stat().st_mtime_ns == written for path, written in done.items())
    found = f"{kept} of {len(done)} cells kept; {'the same' if same else 'other'} results"
    return "go on with its sweep", found, same and kept == len(done) > 0


def unpacked(commit: str, scratch: Path) -> Path:
    """The tree of a commit. It and the working tree are compiled, so that neither side pays for that."""
    (release := scratch / "release").mkdir()
    archive = subprocess.check_output(["git", "-C", ROOT, "archive", commit], timeout=60)
    subprocess.run(["tar", "-x", "-C", release], input=archive, check=True, timeout=60)
    for tree in (release, ROOT):
        subprocess.run([sys.executable, "-m", "compileall", "-q", *tree.glob("[a-z]*/")], timeout=SECONDS)
    return release


def main() -> None:
    groups = {group.__name__: group for group in (results, stored)}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("commit")
    parser.add_argument("--only", default=",".join(groups))
    options, sound = parser.parse_args(), True
    with tempfile.TemporaryDirectory() as name:
        release = unpacked(options.commit, Path(name))
        print("| compared | found | right |\n|---|---|---|")
        for group in options.only.split(","):
            for work, found, right in groups[group](release, Path(name)):
                print(f"| {work} | {found} | {'yes' if right else '**no**'} |", flush=True)
                sound &= right
    sys.exit(0 if sound else 1)


if __name__ == "__main__":
    main()
