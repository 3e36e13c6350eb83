"""No sample is in a finished folder, or with an agent that does not hold it."""

import errno
import json
import os
import pickle
import shutil
import sys
import zipfile
from pathlib import Path

import networkx as nx
import numpy as np
import pandas as pd
import pytest
import torch
import yaml
from harness import blobs, csv_rows, plugin, run_three
from torch.utils.data import DataLoader, Dataset, TensorDataset

import byzmesh
from byzmesh import BadInput, Experiment, report, resume
from byzmesh.core.plugins import split_spec, store
from byzmesh.core.plugins.pickling import pickled
from byzmesh.runlog.records import RunFolder
from byzmesh.runlog.reports import plots, sweep_page
from byzmesh.runlog.reports.study_page import Part, write_page
from launcher.api import staging
from launcher.deploy import compose, container
from launcher.deploy.hosts import plan_for_hosts
from launcher.deploy.standalone import run_standalone
from launcher.planning.draft import draw_plan
from launcher.studies.audit import command as audit_command
from launcher.studies.audit.bench import Bench

ROWS = np.random.default_rng(7).normal(size=(120, 4)).astype(np.float32).astype(np.float64)
LABELS = (ROWS[:, 0] > 0).astype(np.int64)
JOB = {"agents": 3, "topology": "complete", "partition": "iid", "rounds": 2, "eval_every": 2}
QUIET = {"quiet": True, "no_report": True}


def rows_in(folder):
    """Those of which any value is in any file, as text or in binary. Four bytes alone may be there by chance."""
    content = b""
    for path in filter(Path.is_file, Path(folder).rglob("*")):
        content += path.read_bytes()
        if zipfile.is_zipfile(path):
            with zipfile.ZipFile(path) as archive:
                content += b"".join(map(archive.read, archive.namelist()))

    def spellings(row):
        yield row[:2].astype(np.float32).tobytes()
        for value in row[:2]:
            yield from (value.tobytes(), value.tobytes()[::-1], repr(float(value))[:13].encode())

    return {n for n, row in enumerate(ROWS) if any(each in content for each in spellings(row))}


def frame():
    return pd.DataFrame(ROWS, columns=list("abcd"))


def tensors():
    return TensorDataset(torch.tensor(ROWS).float(), torch.tensor(LABELS))


def lazy():
    class Noisy(Dataset):
        def __init__(self, x, y):
            self.x, self.y = x, y

        def __len__(self):
            return len(self.y)

        def __getitem__(self, n):
            return torch.tensor(self.x[n]).float() + 0.01 * torch.randn(4), int(self.y[n])

    return Noisy(ROWS, LABELS)


def table():
    frame().assign(label=LABELS).to_csv("rows.csv", index=False)
    Path("rows.csv").chmod(0o600)
    return "rows.csv:normalize=false"


def archive():
    np.savez("rows.npz", x=ROWS, y=LABELS)
    return "rows.npz"


def closure():
    x, y = ROWS.tolist(), LABELS.tolist()
    return lambda: (np.array(x), np.array(y))


def model_that_names(held):
    return lambda: torch.nn.Linear(4 + 0 * len(held), 2)


WAYS = {
    "arrays": lambda: (ROWS, LABELS),
    "dict": lambda: {"x_train": ROWS[:90], "y_train": LABELS[:90], "x_test": ROWS[90:], "y_test": LABELS[90:]},
    "frame": lambda: {"name": (frame(), pd.Series(LABELS)), "normalize": False},
    "dataset": tensors,
    "loader": lambda: DataLoader(tensors()),
    "lazy": lazy,
    "closure": closure,
    "table": table,
    "archive": archive,
    "reader": lambda: plugin(f"def load(): return dict(np.load({str(Path(archive()).absolute())!r}))", "load"),
    "literal": lambda: plugin(f"def rows(): return np.array({ROWS.tolist()}), np.array({LABELS.tolist()})", "rows"),
}
HELD = {
    "array": ROWS,
    "scaled": ROWS * 3,
    "few": ROWS[5:8].astype(np.float32),
    "one": ROWS[5],
    "view": torch.tensor(ROWS)[:1, :1],
    "lists": ROWS[:30].tolist(),
    "records": frame().to_dict("records"),
    "frame": frame()[:20],
    "labels": LABELS,
    "wider": np.column_stack([ROWS, LABELS])[:50],
}


@pytest.fixture(autouse=True)
def without_charts(monkeypatch):
    monkeypatch.setattr("byzmesh.runlog.reports.charts.as_url", lambda figure: "")


@pytest.fixture
def hosts():
    Path("hosts").write_text("127.0.0.1\n")
    return Path("hosts")


@pytest.mark.parametrize("way", WAYS)
def test_a_finished_run_holds_no_samples_and_goes_on_from_the_cache(way, become):
    home = become("me")
    results = run_three(dataset=WAYS[way](), model=model_that_names(ROWS), **JOB)
    assert not rows_in(results.folder)
    assert len(rows_in(home)) == len(ROWS)
    assert {path.stat().st_mode & 0o077 for path in home.glob("byzmesh/private/objects/*")} == {0}
    become("me")
    assert resume(results.folder, 3, **QUIET).status == "finished"
    assert not rows_in(results.folder)


def test_a_sweep_holds_no_samples(cells_here):
    grid = {"dataset": [way() for way in WAYS.values()]}
    study = byzmesh.sweep({"base": JOB | {"model": model_that_names(ROWS)}, "grid": grid}, "study", quiet=True)
    assert [row["status"] for row in study.results] == ["finished"] * len(WAYS)
    store.save([code for cell in cells_here for code in cell.plugins.values()], study.folder / "cells" / "plugins")
    assert not rows_in(study.folder)


def test_a_study_removes_the_samples_that_killed_cells_have_left(cells_here, monkeypatch):
    def sweep():
        return byzmesh.sweep(
            {"base": JOB | {"dataset": archive(), "transport": "gloo", "workers": 1}, "seeds": 1}, "study", quiet=True
        )

    def killed(folder, display):
        for copy in ("other", "replaced/earlier/other", "running"):
            shutil.copytree(folder.path, Path("study/cells", copy))
        raise KeyboardInterrupt

    with monkeypatch.context() as patch, pytest.raises(KeyboardInterrupt):
        patch.setattr(staging, "unstage", lambda folder, plan: shutil.copytree(folder.path, "staged"))
        patch.setattr("launcher.api.execution.conclude", killed)
        sweep()
    assert (len(rows_in("staged")), rows_in("study")) == (len(ROWS), set())
    running = RunFolder(shutil.copytree("staged", "study/cells/running", dirs_exist_ok=True))
    with staging.exclusively(running):
        assert sweep().results[0]["status"] == "finished"
        assert rows_in(running.path)
    sweep()
    assert not rows_in("study")


@pytest.mark.parametrize("way", WAYS)
def test_an_audit_holds_no_samples(way, cells_here, monkeypatch):
    """Of its many like runs, one is made, with the command that repeats it."""

    def one_run(bench, defence):
        monkeypatch.setattr(Bench, "run", stop_after_one)
        audit_command.examined_at_their_best(bench, [defence], tunes_radii=False)

    def stop_after_one(bench, stage, jobs):
        job = next(iter(jobs))
        assert bench.runner.run([bench.cell(job)]).popitem()[1].status == "finished"
        (bench.runner.out / "command").write_text(bench.command(job))
        raise StopAsyncIteration

    monkeypatch.setattr(audit_command, "_reported", one_run)
    config = {"dataset": WAYS[way](), "model": model_that_names(ROWS), "rounds": 1}
    with pytest.raises(StopAsyncIteration):
        byzmesh.audit("median", "audit", config=config, quick=True, quiet=True)
    assert not rows_in("audit")


@pytest.mark.parametrize("given", ["arrays", "archive"])
def test_elsewhere_a_run_on_objects_takes_its_data_again(given, become):
    become("me")
    folder = run_three(dataset=(ROWS, LABELS), model=model_that_names(ROWS), **JOB).folder
    wanted = resume(shutil.copytree(folder, "mine"), 4, **QUIET).summary["model_sha256"]
    become("other")
    assert len(report(folder, quiet=True, trust=True).load_model().predict(ROWS)) == len(ROWS)
    with pytest.raises(BadInput, match="give the data again"):
        resume(folder, 4, **QUIET)
    with pytest.raises(BadInput, match="not the data that the run was trained on"):
        resume(folder, 4, dataset=(ROWS + 1, LABELS), **QUIET)
    assert resume(folder, 4, dataset=WAYS[given](), **QUIET).summary["model_sha256"] == wanted
    assert not rows_in(folder)


def test_code_that_reads_the_samples_gets_them_back_with_the_data(become):
    become("me")
    y = LABELS
    folder = run_three(dataset=(ROWS, y), model=lambda: torch.nn.Linear(4, int(y.max()) + 1), **JOB).folder
    become("other")
    with pytest.raises(BadInput, match="Give them again"):
        report(folder, quiet=True, trust=True).load_model()
    become("other")
    assert resume(folder, 3, dataset=(ROWS, y), trust=True, **QUIET).status == "finished"


def assert_each_has_only_its_own(folder, draft):
    for n, shard in enumerate(draft.shards):
        own = {int(np.abs(ROWS - row).sum(axis=1).argmin()) for row in draft.dataset.train.x[shard]}
        assert rows_in(RunFolder(folder).agent_dir(n).path) == own
    assert {path.stat().st_mode & 0o077 for path in Path(folder).rglob("*.npy")} == {0}


@pytest.mark.parametrize("way", sorted(WAYS.keys() - {"lazy"}))
def test_each_host_and_container_gets_only_its_own_rows(way, hosts, monkeypatch):
    experiment = blobs(dataset=WAYS[way](), **JOB)
    draft = draw_plan(experiment, None)
    plan_for_hosts(experiment.replace(out="run"), hosts)
    assert_each_has_only_its_own("run", draft)

    monkeypatch.setattr(compose, "PACKAGES", ())
    project = compose.write_project(experiment.replace(out="project"))
    services = yaml.safe_load((project / "docker-compose.yml").read_text())["services"]
    assert [name for name in services if "inputs" in str(services[name]["volumes"])] == ["setup"]
    assert {path.stat().st_mode & 0o077 for path in project.glob("inputs/**/*")} == {0}
    monkeypatch.setattr(container, "WORK", "volumes")
    Path("volumes/agents").mkdir(parents=True)
    container.setup(experiment)
    assert_each_has_only_its_own("volumes", draft)
    shutil.rmtree(project / "inputs")
    assert not rows_in(project)


@pytest.mark.parametrize("held", HELD)
def test_code_that_carries_samples_is_not_handed_out(held, hosts):
    experiment = blobs(dataset=(ROWS, LABELS), model=model_that_names(HELD[held]), out="out", **JOB)
    for command in (lambda: plan_for_hosts(experiment, hosts), lambda: compose.write_project(experiment)):
        with pytest.raises(BadInput, match=r"lambda holds samples.*Name a plain number"):
            command()
    assert not Path("out").exists()


def test_a_lazy_dataset_is_not_handed_out(hosts):
    with pytest.raises(BadInput, match=r"lazy Dataset.*Return arrays"):
        plan_for_hosts(blobs(dataset=lazy(), out="out", **JOB), hosts)


def test_weights_and_constants_travel_with_a_command_that_trusts_them(hosts, capsys, become):
    net = torch.nn.Sequential(torch.nn.Linear(4, 24), torch.nn.BatchNorm1d(24), torch.nn.Linear(24, 2))
    weights, projection = torch.tensor([1.0, 3.0]), torch.randn(4, 4)

    def loss(output, target):
        return torch.nn.functional.cross_entropy(output, target, weights) + 0 * projection.sum()

    data = (ROWS[:96], LABELS[:96], ROWS[96:], LABELS[96:])  # as many test rows as a buffer has entries
    experiment = blobs(dataset=data, model=net, loss=loss, **JOB)
    assert len(draw_plan(experiment.replace(topology=nx.cycle_graph(24), agents=24), None).plan.withheld) == 1
    plan_for_hosts(experiment.replace(out="run"), hosts)
    assert "`launch agent FOLDER --trust`" in capsys.readouterr().out
    services = yaml.safe_load(compose.compose_file(experiment, Path("inputs"))[0])["services"]
    assert all("--trust" in service["command"] for service in services.values())
    become("host")
    with pytest.raises(BadInput, match=r"Sequential-.*loss-.*--trust"):
        run_standalone(Path("run/agents/0"))


def test_outputs_name_no_folder_and_the_set_up_names_every_stored_file(capsys, tmp_path):
    (home := tmp_path / "Jo Doe").mkdir()
    (home / "keys.py").write_text("TOKEN = 1")
    (home / "ideas.py").write_text("import keys\ndef keep(own): return own\ndef bad(ctx): raise KeyError")
    (home / "graph 12:30.edges").write_text("0 1\n1 2\n0 2\n")
    job = JOB | {"rule": f"{home}/ideas.py:keep", "topology": home / "graph 12:30.edges", "out": "run"}
    with pytest.raises(byzmesh.RunFailed):
        run_three(**job, byz=1, attack=f"{home}/ideas.py:bad", quiet=False, no_report=False)
    assert "in the run folder: ideas.py, keys.py" in capsys.readouterr().err
    page, summary = (Path("run", name).read_text() for name in ("report.html", "summary.json"))
    assert "ideas.py:keep on blobs.npz" in page.partition("</title>")[0]
    assert 'File "ideas.py", line 3' in json.loads(summary)["notes"][0]
    assert not [part for part in ("Doe", tmp_path.name) if part in page + summary]


def test_a_sweeps_outputs_name_no_folder_and_keep_files_of_one_name_apart(cells_here, tmp_path, monkeypatch):
    plotted = []
    monkeypatch.setattr(plots, "picture", lambda *given: plotted.append(given) or (b"/Creator (byzmesh)", []))
    monkeypatch.setattr(sweep_page, "parts", lambda *_: [])
    home = tmp_path / "Jo Doe"
    rules = [home / "a" / "keep.py", home / "b" / "keep.py", home / "stay.py"]
    for path in rules:
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_text(f"def {path.stem}(own): return own")
    base = JOB | {"dataset": str(Path(archive()).rename(home / "rows.npz"))}
    study = {"base": base, "grid": {"rule": list(map(str, rules))}, "seeds": 1, "baseline": "stay"}
    byzmesh.sweep(study | {"labels": {"stay": "Stay"}, "tune": {"l2": [0.1]}}, "study", quiet=True)
    for path in Path("study").glob("*.*"):
        assert not [part for part in ("Doe", tmp_path.name) if part in path.read_text()], path
    assert [row["rule"] for row in csv_rows("study/table.csv")] == ["a/keep.py:keep", "b/keep.py:keep", "stay.py:stay"]
    for where, label in ((rules[1], "b/keep.py:keep"), (rules[2], "Stay"), ("stay", "Stay")):
        byzmesh.plot("study", where={"rule": where}, quiet=True)
        curves, _, layout, *_ = plotted[-1]
        assert {layout.value("rule", row["rule"]) for row in curves} == {label}


def test_a_studys_page_names_no_folder_in_a_command():
    command = "launch '--rule=/home/Jo Doe/r.py:r' --dataset=/data/jo/d.npz --topology /home/jo/g.edges"
    write_page(Path("page"), "", [], [Part("", "", rows=[{"command": command}])], paths=["/home/Jo Doe/r.py:r"])
    assert "--rule=r.py:r&#39; --dataset=d.npz --topology g.edges" in Path("page").read_text()


def test_compose_on_a_full_disk_says_so_and_leaves_nothing(monkeypatch):
    def full(*arguments):
        raise OSError(errno.ENOSPC, os.strerror(errno.ENOSPC))

    monkeypatch.setattr(shutil, "copyfileobj", full)
    with pytest.raises(BadInput, match=r"Cannot write .*project: No space left on device. Free some space"):
        compose.write_project(blobs(out="project", **JOB))
    assert not list(Path("project").iterdir())


@pytest.mark.parametrize("options", ["", ":label=label,normalize=false"])
def test_a_file_may_have_a_colon_in_its_name(options):
    table()
    Path("at 9:00").mkdir()
    Path("rows.csv").rename("at 9:00/run 12:30.csv")
    Path("at 9:00/e.yaml").write_text(f"dataset: 'run 12:30.csv{options}'")
    for experiment in (Experiment(dataset=f"at 9:00/run 12:30.csv{options}"), Experiment.from_file("at 9:00/e.yaml")):
        assert draw_plan(experiment.replace(**JOB), None).plan.data.name == "run 12:30.csv"


@pytest.mark.parametrize("text", ["rows.csv:label", "scc:0.3", "er:p"])
def test_an_option_without_a_value_is_no_part_of_a_name(text):
    with pytest.raises(BadInput, match="not of the form key=value"):
        split_spec(text)


@pytest.mark.parametrize("dtype", [torch.float32, torch.bfloat16, torch.int64, torch.uint16])
def test_equal_tensors_are_stored_once(dtype):
    first = torch.tensor(ROWS).abs().to(dtype)
    second = first.clone()
    assert store.keep((first, first[2:])) == store.keep((second, second[2:]))
    assert torch.equal(pickle.loads(pickled(first[2:].T)), first[2:].T)


def test_what_is_installed_below_the_current_folder_is_pickled_by_name(monkeypatch):
    Path("libs/kit-1.dist-info").mkdir(parents=True)
    Path("libs/kit-1.dist-info/RECORD").write_text("kit.py,,\n")
    for name in ("kit", "own"):
        Path(f"libs/{name}.py").write_text("def tool(): return 'its body'")
        monkeypatch.delitem(sys.modules, name, raising=False)
    monkeypatch.syspath_prepend("libs")
    assert [b"its body" in pickled(__import__(name).tool) for name in ("kit", "own")] == [False, True]
    monkeypatch.chdir(Path(np.__file__).parents[2])
    monkeypatch.setattr(sys, "prefix", "/elsewhere")
    assert (pickle.loads(pickled((ROWS, frame())))[0] == ROWS).all()
