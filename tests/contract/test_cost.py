"""The disk that a run or a study says it will take, against what its folder then holds."""

import math
import re
from pathlib import Path

import pytest

import byzmesh
from byzmesh.runlog.records import RunFolder
from launcher.planning.cost import PAGE, cost_of
from launcher.studies.cells import Cell
from launcher.studies.folder import StudyMarker
from launcher.studies.runner import StudyRunner

DIGITS = {"dataset": "digits", "transport": "inproc", "rounds": 60}
LARGE = {"model": "mlp:hidden=400", "topology": "complete", "rounds": 8, "checkpoint_every": 2, "eval_every": 8}
RUNS = {
    "plain": {},
    "many evaluations": {"byz": 2, "eval_every": 1, "rounds": 200},
    "many agents": {"agents": 100, "topology": "regular:degree=6", "byz": 5, "partition": "iid"},
    "many links": {"agents": 40, "topology": "complete", "byz": 5, "partition": "iid"},
    "many graphs": {"agents": 30, "rewire": 1, "partition": "iid", "eval_every": 60},
    "a larger model": {"model": "mlp:hidden=400", "momentum": 0.5, "checkpoint_every": 10},
    "pruned snapshots": {"model": "mlp:hidden=400", "keep_snapshots": 1},
    "compression": {"model": "mlp", "compress": "top-k", "keep_snapshots": 1},
    "diagnostics": {"byz": 2, "diagnostics": True},
    "simulated time": {"sync": "async", "duration": "2s", "compute": "time=10ms", "rounds": None},
    "an algorithm's state": LARGE | {"algorithm": "gradient-tracking"},
    "a searched rule's state": LARGE | {"byz": 3, "rule": "cc", "attack": "alie:scale=search"},
    "what attackers remember": LARGE | {"byz": 3, "attack": "ipm", "knowledge": "local"},
    "many files in simulated time": {"sync": "async", "agents": 20, "rounds": 40},
    "a process for each agent": {"transport": "zmq", "agents": 4},
}
REPORTED = ("plain", "many links")
"""Drawing a report takes longer than most of these runs."""


def size_on_disk(folder):
    sizes = (path.stat().st_size for path in Path(folder).rglob("*") if path.is_file())
    return sum(PAGE * math.ceil(size / PAGE) for size in sizes)


def is_near(estimate, size):
    return size / 1.5 < estimate < 1.5 * size


@pytest.mark.parametrize("name", RUNS)
def test_a_run_folder_is_about_as_large_as_was_estimated(name):
    job = DIGITS | {"eval_samples": 20, "batch_size": 4} | RUNS[name]
    folder = byzmesh.run(byzmesh.Experiment(**job, quiet=True, no_report=name not in REPORTED)).folder
    cost = cost_of(RunFolder(folder).read_plan())
    assert is_near(cost.disk - cost.meanwhile - (0 if name in REPORTED else cost.report), size_on_disk(folder))


@pytest.mark.parametrize("kept", [None, 1])
def test_a_sweep_takes_about_the_disk_that_it_announced(kept, cells_here, capsys):
    base = DIGITS | {"byz": 2, "model": "mlp:hidden=400", "rounds": 10, "eval_every": 2, "keep_snapshots": kept}
    study = byzmesh.sweep({"base": base, "grid": {"rule": ["mean", "ios"]}, "seeds": 2}, jobs=1)
    megabytes = re.search(r"(\d+) MB of disk", capsys.readouterr().err)[1]
    assert is_near(1e6 * int(megabytes), size_on_disk(study.folder))


def test_a_study_that_keeps_no_runs_counts_the_outcomes_that_it_keeps(capsys):
    cells = [Cell.of(byzmesh.Experiment(**DIGITS | {"rounds": 20, "seed": seed})) for seed in range(1000)]
    with StudyRunner("out", StudyMarker("sweep"), jobs=1, keeps_runs=False) as runner:
        runner.announce(cells)
        megabytes = re.search(r"(\d+) MB of disk", capsys.readouterr().err)[1]
        runner.run(cells[:1])
    assert is_near(1e6 * int(megabytes), len(cells) * size_on_disk("out/cells"))
