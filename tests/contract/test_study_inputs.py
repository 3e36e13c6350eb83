"""A table holds only cells that read the same inputs, were made by the same code, and ran as they were asked to."""

import json
import os
import random
import shutil
import sys
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest
from harness import BLOBS, STORED, csv_rows, plugin, wide_data

import byzmesh
from byzmesh import BadInput, RunFailed
from byzmesh.runlog.reports import plots, sweep_page
from launcher.api import execution
from launcher.studies import executors
from launcher.studies.cells import read_outcome

BASE = {"agents": 3, "topology": "complete", "partition": "iid", "lr": 0.2, "rounds": 2, "eval_every": 2}
EDITS = 6
LOADER = """
def load(source):
    rows = np.load("rows.npz")
    return rows["x"][:40], rows["y"][:40], rows["x"][40:], rows["y"][40:]
"""
ON_IMPORT = """
x, y = np.load("rows.npz").values()

def load(source):
    return x, y, x, y
"""
LAZY = """
class Rows(torch.utils.data.Dataset):
    def __init__(self):
        self.x, self.y = np.load("rows.npz").values()
    def __len__(self):
        return len(self.y)
    def __getitem__(self, row):
        return torch.tensor(self.x[row]) + 0.01 * torch.randn(3), int(self.y[row])

def load(source):
    return Rows(), Rows()
"""


@pytest.fixture(autouse=True)
def plotted(monkeypatch, cells_here):
    """Nothing is drawn. Gives what the plots would have been made of."""
    asked = []
    monkeypatch.setattr(sweep_page, "parts", lambda *_: [])
    monkeypatch.setattr(plots, "picture", lambda *given: asked.append(given) or (b"/Creator (byzmesh)", []))
    return asked


@pytest.fixture
def between_cells(monkeypatch, cells_here):
    """A list of calls, of which one is made before each cell. None stands for no call."""
    calls, locally = [], executors.locally

    def interleaved(todo, store, jobs):
        for cell in todo:
            if calls and (call := calls.pop(0)):
                call()
            yield from locally([cell], store, jobs)

    monkeypatch.setattr(executors, "locally", interleaved)
    return calls


def sweep(out="out", rules=("mean",), seeds=1, old_cells=None, **base):
    Path("s.yaml").write_text(json.dumps({"base": BASE | base, "grid": {"rule": list(rules)}, "seeds": seeds}))
    return byzmesh.sweep("s.yaml", out, old_cells=old_cells, quiet=True)


def write_rows(version, path="rows.npz"):
    """All versions have one size and one time of modification, and differ in one entry of one row."""
    x = np.random.default_rng(0).normal(size=(60, 3)).astype(np.float32)
    x[1, 0] += version
    np.savez(path, x=x, y=np.arange(60) % 2)
    os.utime(path, (1e9, 1e9))


def write_graph(version):
    Path("g.edges").write_text(["0 1\n1 2\n", "0 2\n1 2\n", "0 1\n0 2\n"][version])
    os.utime("g.edges", (1e9, 1e9))


def write_rule(version):
    step = f"0.{version + 1} * pace.PACE"
    plugin(f"import pace\ndef mine(own, inbox, ctx):\n    return own + {step} * (inbox.mean(dim=0) - own)")


def write_sibling(version):
    Path("pace.py").write_text(f"PACE = {1 + 2 * version}")


@pytest.mark.parametrize(("seed", "dataset"), [(0, "load.py"), (2, "rows.npz")])
def test_whatever_is_edited_a_table_is_that_of_a_fresh_folder_or_the_sweep_fails(
    between_cells, seed, dataset, monkeypatch
):
    monkeypatch.syspath_prepend(Path.cwd())
    rng, fresh, ends = random.Random(seed), {}, []
    state = {write_rows: 0, write_graph: 0, write_rule: 0, write_sibling: 0}
    settings = {"dataset": dataset, "topology": "g.edges"}

    def edit():
        write = rng.choice(list(state))
        state[write] = 1 - state[write]
        write(state[write])

    plugin(LOADER, "load")
    for write in state:
        write(0)
    for _ in range(EDITS):
        edit()
        rules = rng.choice([("mine.py", "mean"), ("median", "mine.py")])
        if (begun := (*state.values(), rules)) not in fresh:
            fresh[begun] = sweep(f"fresh-{len(fresh)}", rules, **settings).table
        between_cells[:] = [rng.choice([edit, None, None]) for _ in rules]
        try:
            assert sweep("out", rules, **settings).table == fresh[begun]
            ends.append("equal")
        except RunFailed as error:
            assert "changed while the study ran" in str(error)
            ends.append("refused")
        between_cells.clear()
    assert set(ends) == {"equal", "refused"}


def test_a_sibling_on_the_path_runs_as_it_was_stored_and_the_script_keeps_its_own(between_cells, monkeypatch):
    settings = {"rules": ["mine.py"], "seeds": 2, "dataset": BLOBS["dataset"]}
    write_rule(0)
    write_sibling(0)
    fresh = sweep("fresh", **settings).table
    monkeypatch.syspath_prepend(Path.cwd())
    monkeypatch.delitem(sys.modules, "pace")
    own = __import__("pace")
    own.PACE = 5
    between_cells[:] = [None, lambda: write_sibling(1)]
    assert sweep(**settings).table == fresh
    assert (sys.modules.pop("pace"), own.PACE) == (own, 5)


def test_a_sibling_on_the_path_reads_its_data_again_for_each_study(monkeypatch):
    monkeypatch.syspath_prepend(Path.cwd())
    plugin(ON_IMPORT, "reader")
    dataset, hashes = plugin("from reader import load", "load"), set()
    for version in (0, 5):
        write_rows(version)
        hashes.add(sweep(dataset=dataset).results[0]["model_sha256"])
    assert len(hashes) == 2


@pytest.mark.parametrize("loader", [LOADER, ON_IMPORT, LAZY], ids=["arrays", "on import", "lazy"])
def test_a_cell_is_reused_only_if_a_loader_gives_the_same_data(loader, cells_here):
    dataset = plugin(loader, "load")
    write_rows(0)
    first = sweep(dataset=dataset).results[0]
    assert (sweep(dataset=dataset).results[0], len(cells_here)) == (first, 1)
    write_rows(5)
    assert sweep(dataset=dataset, old_cells="keep").results[0]["model_sha256"] != first["model_sha256"]
    (aside,) = Path("out/cells/replaced").glob("*/*.json")
    assert read_outcome(aside).model_sha256 == first["model_sha256"]


def test_a_cell_is_reused_only_if_a_partition_deals_the_same_shards(cells_here):
    source = "def deal(ctx): return np.array_split(np.load('split.npy'), 3)"
    settings = {"dataset": BLOBS["dataset"], "partition": plugin(source, "deal")}
    for rows, cells in ((9, 1), (9, 1), (30, 2)):
        np.save("split.npy", np.arange(rows))
        sweep(**settings)
        assert len(cells_here) == cells


def test_a_hugging_face_folder_that_has_changed_is_read_again_and_named():
    datasets = pytest.importorskip("datasets")
    hashes = []
    for version in (0, 5):
        write_rows(version)
        x, y = np.load("rows.npz").values()
        shutil.rmtree("saved", ignore_errors=True)
        datasets.Dataset.from_dict({"a": x[:, 0], "b": x[:, 1], "label": y}).save_to_disk("saved")
        hashes.append(sweep(dataset="hf:name=saved").results[0]["model_sha256"])
    assert hashes[0] != hashes[1]
    assert csv_rows("out/table.csv")[0]["dataset"] == "saved"


def test_a_regression_in_other_units_is_other_data():
    dataset, losses = plugin(LOADER, "load"), []
    for unit in (1, 4):  # once standardized, the targets have the same bits
        x = np.random.default_rng(0).normal(size=(60, 3))
        np.savez("rows.npz", x=x, y=unit * x.sum(axis=1))
        losses.append(sweep(dataset=dataset, task="regression").results[0]["test_loss"])
    assert losses[1] == pytest.approx(16 * losses[0])


def test_a_cell_that_was_cut_short_does_not_go_on_with_other_data():
    dataset = plugin(LOADER, "load")
    write_rows(0)
    Path(f"out/cells/{sweep(dataset=dataset).results[0]['cell']}.json").unlink()
    write_rows(5)
    assert sweep(dataset=dataset).table == sweep("fresh", dataset=dataset).table


def test_a_loader_that_ignores_its_seed_is_refused_before_any_cell_runs(cells_here):
    source = "def load(source):\n    return np.random.default_rng().normal(size=(60, 3)), np.arange(60) % 2"
    with pytest.raises(BadInput, match="only from the seed"):
        sweep(dataset=plugin(source, "load"))
    assert not cells_here


def test_a_plot_never_mixes_old_and_new_cells_after_a_rerun_was_cut_short(between_cells, plotted):
    def interrupt():
        raise KeyboardInterrupt

    settings = {"rules": ["mean", "median"], "dataset": plugin(LOADER, "load")}
    write_rows(0)
    sweep(**settings)
    write_rows(5)
    old = [row["test_loss"] for row in plotted[0][0]]
    new = [row["test_loss"] for row in sweep("fresh", **settings).curves if row["rule"] == "mean"]
    for script, wanted in (([interrupt], old), ([None, interrupt], new)):
        between_cells[:] = script
        with pytest.raises(KeyboardInterrupt):
            sweep(**settings)
        byzmesh.plot("out", quiet=True)
        assert [row["test_loss"] for row in plotted[-1][0]] == wanted


def test_new_cells_of_unlike_workers_make_no_table(monkeypatch):
    locally = executors.locally

    def unlike(todo, store, jobs):
        for place, (cell, outcome) in enumerate(locally(todo, store, jobs)):
            yield cell, replace(outcome, made_with=[replace(outcome.made_with[0], numpy=f"9.{place}")])

    monkeypatch.setattr(executors, "locally", unlike)
    with pytest.raises(RunFailed, match=r"No table was written.*NumPy 9\.0"):
        sweep(seeds=2, dataset=BLOBS["dataset"])
    assert not Path("out/table.tex").exists()


@pytest.mark.parametrize(
    "study",
    [
        sweep,
        lambda: byzmesh.audit("tm", quick=True),
        lambda: byzmesh.leaderboard(["tm"], quick=True),
        lambda: byzmesh.stability(byzmesh.Experiment()),
        lambda: byzmesh.cooperation(byzmesh.Experiment()),
    ],
    ids=["sweep", "audit", "leaderboard", "stability", "cooperation"],
)
def test_no_study_falls_back_to_other_data(study):
    with pytest.raises(BadInput, match=r"never takes other data.*`dataset: digits`"):
        study()
    assert not [*Path().glob("out"), *Path().glob("runs")]


def test_every_table_and_plot_names_its_data(plotted):
    base = BASE | {"dataset": BLOBS["dataset"]}
    byzmesh.sweep({"base": base, "tune": {"l2": [0.1]}, "target": {"loss": 9}}, "one", quiet=True)
    tables = [*Path("one").glob("*.csv"), Path("one/table.md")]
    assert [path.name for path in tables if "blobs.npz" in path.read_text()] == [path.name for path in tables]
    assert (r"\emph{blobs.npz" in Path("one/table.tex").read_text(), plotted[-1][2].data) == (True, "blobs.npz")
    byzmesh.sweep({"base": BASE, "grid": {"dataset": [BLOBS["dataset"], wide_data("w.npz", 3)]}}, "two", quiet=True)
    byzmesh.plot("two", where="dataset=w.npz", quiet=True)
    assert plotted[-1][2].data == "w.npz"


def test_a_partition_that_is_left_open_is_named_by_what_it_becomes():
    grid = {"partition": [None, "iid"]}
    study = byzmesh.sweep({"base": BASE | {"dataset": BLOBS["dataset"]}, "grid": grid, "seeds": 1}, "out", quiet=True)
    assert [row["partition"] for row in study.results] == ["dirichlet", "iid"]


def test_a_table_calls_arrays_so_and_tells_that_sites_set_the_number_of_agents():
    x, y, sites = np.random.default_rng(0).normal(size=(60, 3)), np.arange(60) % 2, np.arange(60) % 3
    data = {"x_train": x, "y_train": y, "site_train": sites, "x_test": x, "y_test": y, "site_test": sites}
    base = {"dataset": data, "topology": "complete", "rounds": 1}
    byzmesh.sweep({"base": base, "grid": {"partition": [None, "iid"]}, "seeds": 1}, "out", quiet=True)
    assert "split by site have 3 agents, and the others have 10." in Path("out/table.tex").read_text()
    for name in ("table", "results", "curves"):
        rows = csv_rows(f"out/{name}.csv")
        assert {(row["dataset"], row["partition"]) for row in rows} == {("arrays", "site"), ("arrays", "iid")}


def end_agent(monkeypatch, **facts):
    """The journal of agent 1 ends with these facts."""
    conclude = execution.conclude

    def with_the_fault(folder, display):
        path = folder.process_dirs()[-1].journal
        *lines, last = map(json.loads, path.read_text().splitlines())
        own = last["agents"]["1"]
        own |= facts | {"tally": own["tally"] | facts.get("tally", {})}
        path.write_text("".join(json.dumps(line) + "\n" for line in (*lines, last)))
        return conclude(folder, display)

    monkeypatch.setattr(execution, "conclude", with_the_fault)


def test_a_cell_in_which_an_agent_was_killed_fails_and_starts_afresh(monkeypatch):
    with monkeypatch.context() as patch:
        end_agent(patch, status="killed", error="by SIGKILL")
        with pytest.raises(RunFailed, match="Agent 1 did not finish: killed by SIGKILL"):
            sweep(dataset=BLOBS["dataset"])
    assert "failed" in Path("out/table.tex").read_text()
    assert sweep(dataset=BLOBS["dataset"]).results[0]["status"] == "finished"
    assert len(list(Path("out/cells/replaced").glob("*/*/plan.json"))) == 1


def test_missed_messages_fail_a_cell_unless_it_sets_a_deadline_and_then_mark_the_table(monkeypatch):
    end_agent(monkeypatch, tally={"missed": {"0": 1}})
    with pytest.raises(RunFailed, match="missed honest messages"):
        sweep(dataset=BLOBS["dataset"])
    assert sweep(dataset=BLOBS["dataset"], round_timeout=1).results[0]["status"] == "degraded"
    assert r"\footnotesize In 1 of the 1 runs, agents missed" in Path("out/table.tex").read_text()


def test_an_attack_that_sends_nothing_is_no_fault():
    attack = plugin("def quiet(ctx): return None", "quiet")
    (row,) = sweep(dataset=BLOBS["dataset"], agents=5, byz=2, attack=attack).results
    assert row["status"] != "failed"


@pytest.mark.parametrize(("ending", "status"), [([], "degraded"), (["Agent 3 (byzantine) killed: by 9"], "failed")])
def test_a_stored_cell_with_a_silent_attacker_counts_unless_that_was_lost(ending, status):
    stored = json.loads(next((STORED / "sweep-1/cells").glob("*.json")).read_text())
    silence = "Agent 3 (byzantine) was out of step or gone, so its attack did not run in every round."
    Path("cell.json").write_text(json.dumps(stored | {"status": "degraded", "warnings": [*ending, silence]}))
    assert read_outcome(Path("cell.json")).status == status


def test_a_stored_cell_that_lost_an_agent_has_failed():
    stored = json.loads(next((STORED / "sweep-1/cells").glob("*.json")).read_text())
    stored |= {"status": "degraded", "warnings": ["Agent 3 (honest) killed: by SIGKILL"]}
    Path("cell.json").write_text(json.dumps(stored))
    assert read_outcome(Path("cell.json")).status == "failed"
