"""What a release stored must open in every later one. Never regenerate these folders."""

import json
import shutil
from pathlib import Path

import pytest
import torch
from harness import BLOBS, CASES, STORED, csv_rows, first_rounds, untimed

import byzmesh
from agent.config import AgentConfig
from agent.transport.config import WorkerConfig
from byzmesh.core.files import read_record
from byzmesh.core.plugins import choose
from byzmesh.data.dataset import Source
from byzmesh.data.datasets.loading import load_dataset
from byzmesh.data.datasets.registry import DATASETS
from byzmesh.runlog.records import RunFolder
from byzmesh.runlog.records.samples import reload_dataset
from byzmesh.runlog.records.traces import read_traces
from launcher.planning.released import released_dataset

RUNS = sorted(STORED.glob("format-*"))
AT_TIES = {"format-1-plugin-rewired"}
"""Its attacker searches for the edge of a rule's threshold, where one bit decides the whole trajectory.
So only the version that made it can repeat its first rounds."""
TRAJECTORIES = json.loads((STORED / "trajectories.json").read_text())


@pytest.mark.parametrize("stored", RUNS, ids=lambda path: path.name)
@pytest.mark.usefixtures("unpainted")
def test_a_stored_run_reports_resumes_and_repeats(stored):
    folder = shutil.copytree(stored, Path("run"))
    before = json.loads((folder / "summary.json").read_text())
    reported = byzmesh.report(folder, quiet=True).summary
    for key in ("status", "model_sha256", "test_loss", "generalization_error", "covers"):
        assert reported[key] == before[key]
    resumed = byzmesh.resume(folder, rounds=20, data_dir=CASES, quiet=True, trust=True).metrics
    assert first_rounds(folder) == [0, 10]
    repeated = (resumed_in_two_steps if stored.name in AT_TIES else run_anew)(stored)
    # The stored rounds were rounded otherwise, so the bits may differ.
    assert untimed(resumed) == [pytest.approx(row, abs=1e-4) for row in untimed(repeated)]


def run_anew(stored):
    file = stored / "experiment.yaml"
    experiment = byzmesh.Experiment.from_file(file, dataset=CASES / "blobs.npz", rounds=20, trust=True)
    return byzmesh.run(experiment.replace(quiet=True, no_report=True)).metrics


def resumed_in_two_steps(stored):
    folder = shutil.copytree(stored, Path("twice"))
    for rounds in (13, 20):
        results = byzmesh.resume(folder, rounds=rounds, data_dir=CASES, quiet=True, no_report=True, trust=True)
    assert results.status == "finished"
    return [row for row in results.metrics if row["round"] != 13]


@pytest.mark.parametrize("name", TRAJECTORIES)
def test_a_run_follows_the_trajectory_that_version_0_1_0_gave(name):
    pinned = dict(TRAJECTORIES[name])
    masks = torch.empty(8).bernoulli_(0.5, generator=torch.Generator().manual_seed(0))
    if "dropout" in name and masks.tolist() != [0, 0, 1, 0, 0, 0, 1, 1]:
        pytest.skip("this torch draws other dropout masks than the one that gave the trajectory")
    job = {"byz": 2, "rounds": 30, "eval_every": 10, "transport": "inproc"} | pinned.pop("settings")
    Path("old.yaml").write_text("format: 1")
    metrics = byzmesh.run(byzmesh.Experiment.from_file("old.yaml", **BLOBS | job, quiet=True, no_report=True)).metrics
    for column, values in pinned.items():  # not the bits: they depend on the CPU
        assert [row[column] for row in metrics] == pytest.approx(values, rel=1e-4, abs=1e-9), column


@pytest.mark.parametrize("name", ["reading-1-table", "reading-1-dataset"])
@pytest.mark.usefixtures("unpainted")
def test_a_run_whose_samples_no_option_gives_reports_but_does_not_go_on(name):
    """Version 0.1.0 trained on a column of row numbers, and drew a random Dataset once."""
    stored = STORED / name
    folder = shutil.copytree(stored, Path("run"))
    options = {"data_dir": stored, "quiet": True, "trust": True}
    before = json.loads((stored / "summary.json").read_text())
    assert byzmesh.report(folder, **options).summary["test_loss"] == before["test_loss"]
    with pytest.raises(byzmesh.BadInput, match=r"version 0\.1\.0 read it in a way that no option gives"):
        byzmesh.resume(folder, rounds=20, **options)
    assert first_rounds(folder) == [0]


def test_such_a_run_leaves_out_the_rounds_that_it_cannot_evaluate(capsys):
    stored = STORED / "reading-1-table"
    folder = shutil.copytree(stored, Path("run"))
    RunFolder(folder).gathered.at(0).unlink()
    reported = byzmesh.report(folder, data_dir=stored, quiet=True)
    assert [row["round"] for row in reported.metrics] == [10]
    assert "Some rounds are not evaluated" in capsys.readouterr().err


@pytest.mark.usefixtures("unpainted")
def test_the_model_of_such_a_run_says_that_it_lacks_the_statistics_of_its_table():
    folder = shutil.copytree(STORED / "reading-1-table", Path("run"))
    plan = folder / "plan.json"
    plan.write_text(plan.read_text().replace("/data/", f"{folder.absolute()}/"))
    with pytest.warns(UserWarning, match="does not standardize rows"):
        model = byzmesh.report(folder, quiet=True).load_model()
    assert len(model.predict([[0.0, 0.5, -0.5]])) == 1


def test_a_run_of_version_0_1_0_goes_on_with_a_table_that_a_new_run_would_ask_about():
    """It trained on a year that counts up, and took a column called `region` for the labels."""
    stored = STORED / "reading-1-counter"
    folder = shutil.copytree(stored, Path("run"))
    shutil.rmtree(folder / "gathered")
    resumed = byzmesh.resume(folder, rounds=20, data_dir=stored, quiet=True, no_report=True, trust=True)
    wanted = json.loads((stored / "twenty-rounds.json").read_text())
    released = [{name: row[name] for name in wanted[0]} for row in resumed.metrics]
    assert released == [pytest.approx(row, abs=1e-4) for row in wanted]
    assert byzmesh.resume(folder, rounds=21, data_dir=stored, quiet=True, no_report=True).status == "finished"


@pytest.mark.parametrize("stored", sorted(STORED.glob("reading-2-*")), ids=lambda path: path.name)
@pytest.mark.usefixtures("unpainted")
def test_a_run_of_version_0_2_0_keeps_its_reading_of_the_data(stored):
    """It trained on a column that counts the rows, rounded to float32 first, and never standardized targets."""
    folder, quiet = shutil.copytree(stored, Path("run")), {"quiet": True, "no_report": True}
    before, wanted = (json.loads((stored / name).read_text()) for name in ("summary.json", "twenty-rounds.json"))
    shutil.rmtree(folder / "gathered")
    reported = byzmesh.report(folder, data_dir=stored, quiet=True)
    assert reported.summary["test_loss"] == pytest.approx(before["test_loss"], rel=1e-5)
    assert len(reported.load_model().predict([[1, 3.0, None]])) == 1
    resumed = byzmesh.resume(folder, rounds=20, data_dir=stored, **quiet)
    assert [{name: row[name] for name in wanted[0]} for row in resumed.metrics] == [
        pytest.approx(row, rel=1e-4) for row in wanted
    ]
    plan = RunFolder(folder).read_plan()
    spelled = released_dataset(plan.settings.dataset.replace("/data", str(stored)))
    with pytest.raises(byzmesh.BadInput, match=r"'visit'.*counts like row numbers.*numbers=visit"):
        load_dataset(choose(DATASETS, spelled), Source(), "official", 0)
    spelled = choose(DATASETS, f"{spelled},numbers=visit")
    assert load_dataset(spelled, Source(), "official", 0).fingerprint() == plan.data.fingerprint
    assert reload_dataset(plan, stored).fingerprint() == plan.data.fingerprint


@pytest.mark.usefixtures("unpainted")
def test_a_stored_run_of_a_script_reports_what_it_logged():
    folder = shutil.copytree(stored := STORED / "script-6", Path("run"))
    for name in ("summary.json", "metrics.csv"):
        (folder / name).unlink()
    reported, before = byzmesh.report(folder, quiet=True).summary, json.loads((stored / "summary.json").read_text())
    for key in ("status", "model_sha256", "accuracy", "loss"):
        assert reported[key] == before[key]
    assert csv_rows(folder / "metrics.csv") == csv_rows(stored / "metrics.csv")


@pytest.mark.usefixtures("unpainted")
def test_a_stored_sweep_of_format_2_keeps_its_cells_and_takes_more(cells_here):
    stored = STORED / "sweep-2"
    study = byzmesh.sweep(stored / "two-seeds.yaml", shutil.copytree(stored, "old"), old_cells="keep", quiet=True)
    assert [cell.settings.get("seed") for cell in cells_here] == [1, 1]
    wanted = {
        row["cell"]: pytest.approx(float(row["test_loss"]), abs=1e-4) for row in csv_rows(stored / "two-seeds.csv")
    }
    assert {row["cell"]: row["test_loss"] for row in study.results} == wanted


def test_the_stored_configurations_of_a_worker_and_its_agents_are_read():
    agents = STORED / "format-6-workers/agents"
    worker = read_record(agents / "process-0-1/worker.json", WorkerConfig)
    assert (worker.rank, worker.homes) == (1, [[0, 1], [2, 3]])
    configs = [AgentConfig.read(agents / f"{n}/bundle.json") for n in worker.homes[1]]
    assert [(each.id, each.listening is not None, each.training.step.lr) for each in configs] == [
        (2, False, 0.2),
        (3, True, 0.2),
    ]


def test_a_stored_trace_opens():
    trace = read_traces(STORED / "format-3-churn/agents/0/traces/0000000.msgpack", 0)[0]
    assert (trace.rounds, trace.upcoming, [step.round for step in trace.steps]) == (10, 10, list(range(10)))
