"""A run folder that comes from another machine or another person, or that is not what it was."""

import errno
import json
import os
import shlex
import shutil
import sys
import tempfile
import uuid
from functools import partial
from pathlib import Path

import pytest
import torch
from harness import BLOBS, STORED, flags, launch, plugin, run_three

import byzmesh
from byzmesh import BadInput, Experiment, RunFailed, compare, replay, report, resume
from byzmesh.core.files import write_record
from byzmesh.runlog.records import RunFolder
from launcher.api.moving import moved
from launcher.cli import main
from launcher.engines.inproc import InprocEngine

SHORT = {"rounds": 2, "eval_every": 2}
QUIET = {"quiet": True, "no_report": True}


@pytest.fixture(autouse=True)
def without_charts(monkeypatch):
    monkeypatch.setattr("byzmesh.runlog.reports.run_page.render", lambda outputs: "")
    monkeypatch.setattr("byzmesh.runlog.reports.comparison.Comparison.page", lambda self: "")


@pytest.fixture
def as_a_stranger(become, capsys):
    """Makes this process that of a new user, and forgets all output."""

    def forget():
        become(uuid.uuid4().hex)
        capsys.readouterr()

    return forget


@pytest.fixture
def shared(as_a_stranger):
    """A run whose model, rule and schedule say so when their code runs."""
    loud = "import sys; print('RAN', file=sys.stderr)\ndef "
    folder = run_three(
        model=plugin(f"{loud}net(shape, classes): return torch.nn.Linear(shape[0], classes)", "net"),
        rule=plugin(f"{loud}keep(own): return own", "keep"),
        schedule=plugin(f"{loud}flat(k): return 0.25", "flat"),
        diagnostics=True,
        eval_samples=2,
        **SHORT,
    ).folder
    as_a_stranger()
    return folder


def test_what_is_cached_takes_no_code(shared, capsys):
    before = json.loads((shared / "summary.json").read_text())
    assert report(shared, quiet=True).summary == before
    assert "α reaches 0.25" in str(before["diagnostics"]["conditions"])
    compare([shared, shutil.copytree(shared, "copy")], quiet=True)
    resume(shared)
    (shared / "gathered" / "model.sha256").unlink()  # as an earlier release left it
    report(shared, quiet=True)
    assert "RAN" not in capsys.readouterr().err


def test_a_strangers_code_runs_only_with_trust(shared, as_a_stranger, capsys):
    model = torch.load(shared / "model.pt")

    def needs_trust(command):
        as_a_stranger()
        with pytest.raises(BadInput, match=r"flat\.py.*keep\.py.*net\.py.*--trust"):
            command()
        assert "RAN" not in capsys.readouterr().err
        command(trust=True)
        return "RAN" in capsys.readouterr().err

    (shared / "model.pt").write_bytes(b"torn")
    assert needs_trust(partial(report, shared, json=True))
    assert torch.equal(torch.load(shared / "model.pt")["weight"], model["weight"])
    (shared / "gathered" / "0000000.json").unlink()
    assert needs_trust(partial(report, shared, quiet=True))
    assert needs_trust(lambda **trust: report(shared, quiet=True).load_model(**trust))
    assert needs_trust(partial(replay, shared, **QUIET))
    assert needs_trust(partial(resume, shared, 3, **QUIET))
    as_a_stranger()
    with pytest.raises(BadInput, match=r"net\.py.*--trust"):
        Experiment.from_file(shared / "experiment.yaml")
    with pytest.raises(BadInput, match="--trust"):  # having looked at the files does not make them one's own
        report(shared, quiet=True).load_model()
    assert "RAN" not in capsys.readouterr().err
    assert Experiment.from_file(shared / "experiment.yaml", trust=True).rounds == 3


def test_trust_follows_the_content_and_not_the_name(become):
    become("me")
    rule = plugin("def keep(own): return own", "keep")
    folder = run_three(rule=rule, **SHORT).folder
    become("me")
    assert resume(shutil.copytree(folder, "moved"), 3, **QUIET).status == "finished"
    plugin("def keep(own): return own + 0", "keep")
    Experiment.from_file(folder / "experiment.yaml")  # one's own file may have changed since
    become("other")
    theirs = run_three(rule=plugin("def keep(own): return own * 1", "keep"), **SHORT).folder
    become("me")
    with pytest.raises(BadInput, match="--trust"):
        resume(theirs, 3, **QUIET)


@pytest.mark.parametrize("is_same_process", [False, True])
def test_a_grant_is_not_remembered_for_the_code_or_for_its_path(become, is_same_process):
    become("other")
    theirs = run_three(rule=plugin("def keep(own): return own", "keep"), **SHORT).folder
    become("me")
    mine = byzmesh.run(Experiment.from_file(theirs / "experiment.yaml", trust=True, **QUIET)).folder
    if not is_same_process:
        for folder in (theirs, mine):
            become("me")
            with pytest.raises(BadInput, match="--trust"):
                resume(folder, 3, **QUIET)
    plugin("def keep(own): return own + 0", "keep")
    with pytest.raises(BadInput, match="--trust"):
        Experiment.from_file(theirs / "experiment.yaml")


def test_the_processes_of_a_command_share_its_trust(become):
    become("other")
    rule = plugin("def keep(own): return own", "keep")
    assert launch(*flags(agents=2, p=1, rounds=2, rule=rule, out="run", transport="zmq")).returncode == 0
    become("me")
    refused = launch("resume", "run", "--rounds", 3)
    assert (refused.returncode, "(keep.py)" in refused.stderr) == (2, True)
    assert launch("resume", "run", "--rounds", 3, "--trust", "--no-report").returncode == 0
    assert launch("resume", "run", "--rounds", 4).returncode == 2


@pytest.mark.usefixtures("unpainted")
def test_code_that_is_planted_in_a_half_done_cell_is_refused(shared, cells_here):
    study = {"base": BLOBS | SHORT | {"agents": 3, "p": 1}}
    byzmesh.sweep(study, "study", quiet=True)
    (outcome,) = Path("study/cells").glob("*.json")
    outcome.unlink()
    shutil.copytree(shared / "plugins", outcome.with_suffix("") / "plugins")
    with pytest.raises(BadInput, match="--trust"):
        byzmesh.sweep(study, "study", quiet=True)


def test_no_other_code_passes_for_what_is_named(shared, capsys):
    (shared / "model.pt").unlink()
    plan = json.loads((shared / "plan.json").read_text())
    shutil.copy(shared / "plugins" / plan["rule"]["code"], shared / "plugins" / plan["model"]["code"])
    with pytest.raises(BadInput, match="is damaged"):
        report(shared)
    plan["model"]["code"] = ""  # its name is that of a file here
    (shared / "plan.json").write_text(json.dumps(plan))
    with pytest.raises(BadInput, match="is missing"):
        report(shared)
    assert "RAN" not in capsys.readouterr().err


def test_a_pickle_that_an_experiment_file_names_needs_trust(as_a_stranger):
    file = run_three(rule=lambda own: own, **SHORT).folder / "experiment.yaml"
    as_a_stranger()
    with pytest.raises(BadInput, match=r"lambda-\w+\.pkl \(a pickle\).*--trust"):
        Experiment.from_file(file)
    assert byzmesh.run(Experiment.from_file(file, dry_run=True, quiet=True, trust=True)).status == "planned"
    as_a_stranger()
    file.write_text(f"{file.read_text()}trust: true\n")
    with pytest.raises(BadInput, match=r"--trust|Unknown setting"):
        Experiment.from_file(file)


@pytest.fixture
def from_gpus():
    folder = RunFolder(run_three(**SHORT).folder)
    on_gpus = {"device": "cuda:2,3", "eval_device": "cuda:2,3", "transport": "nccl"}
    write_record(folder.plan, folder.read_plan().with_settings(**on_gpus))
    Path(folder.experiment).write_text(folder.experiment.read_text().replace("workers: auto\n", ""))
    return folder


def test_a_run_from_gpus_goes_on_on_a_cpu(from_gpus, monkeypatch):
    checked = []
    monkeypatch.setattr(InprocEngine, "check", lambda self, plan, folder: checked.append(plan.settings))
    monkeypatch.setattr("launcher.api.execution._engine", lambda plan: Alone())
    resume(from_gpus.path, device="cpu", workers=2, **QUIET)
    assert (checked, from_gpus.read_plan().settings.device) == ([], "cuda:2,3")  # it was complete
    results = resume(from_gpus.path, 4, device="cpu", workers=2, **QUIET)
    assert (results.status, results.summary["round"]) == ("finished", 4)
    wanted = {"device": "cpu", "eval_device": "cpu", "transport": "gloo", "workers": 2}
    assert checked[0].model_dump(include=set(wanted)) == wanted
    assert results.settings.items() >= wanted.items()
    again = Experiment.from_file(from_gpus.experiment)
    assert (again.device, again.eval_device, again.transport, again.workers, again.rounds) == (
        "cpu",
        None,
        "gloo",
        2,
        4,
    )
    assert "gloo in place of nccl" in results.summary["warnings"][-2]
    assert "From round 2 on, this run computes on cpu" in results.summary["warnings"][-1]


class Alone(InprocEngine):
    """Runs a plan for any transport without starting a process."""

    def run(self, folder, plan, first_rounds, display):
        return super().run(folder, plan.with_settings(transport="inproc", workers=None), first_rounds, display)


def test_what_a_move_keeps_and_refuses(from_gpus):
    plan = from_gpus.read_plan()
    chosen = moved(moved(plan, eval_device="cpu", workers=3), device="cuda:0")
    assert (chosen.settings.eval_device, chosen.settings.workers, chosen.settings.transport) == ("cpu", 3, "nccl")
    derived = moved(chosen, eval_device="auto", workers="auto").settings
    assert (derived.eval_device, derived.workers) == ("cuda:0", None)
    for given, refusal in (
        ({"transport": "zmq"}, "only between gloo and nccl"),
        ({"transport": "nccl", "device": "cpu"}, "only between GPUs"),
        ({"device": "gpu"}, "not a device"),
        ({"workers": 0}, "workers"),
    ):
        with pytest.raises(BadInput, match=refusal):
            resume(from_gpus.path, 4, **given)
    assert from_gpus.read_plan() == plan


@pytest.mark.parametrize("command", [report, resume])
def test_a_read_only_folder_is_refused(command, monkeypatch):
    def refuse(dir):  # permissions would not stop root
        raise OSError(errno.EROFS, os.strerror(errno.EROFS))

    monkeypatch.setattr(tempfile, "TemporaryFile", refuse)
    with pytest.raises(BadInput, match=f"is read-only .* `launch {command.__name__}` writes there"):
        command(shutil.copytree(STORED / "format-1", "run"))


@pytest.mark.parametrize("victim", ["run", "run/agents"])
def test_a_folder_that_is_deleted_in_mid_run(victim):
    def deleting(own):
        if Path("run/agents/process-0-0/snapshots").exists():
            shutil.rmtree(victim)
        return own

    with pytest.raises(RunFailed, match="was deleted or moved while it was in use"):
        run_three(rule=deleting, out="run", **SHORT)


def test_the_hint_to_resume_can_be_pasted(capsys):
    def interrupting(own):
        if Path("it's a run/agents/process-0-0/snapshots").exists():
            raise KeyboardInterrupt
        return own

    with pytest.raises(KeyboardInterrupt):
        run_three(rule=interrupting, out="it's a run", **SHORT)
    hint = capsys.readouterr().out.partition("To go on: ")[2]
    assert shlex.split(hint) == ["launch", "resume", str(Path("it's a run").absolute())]


def test_windows_is_told_what_to_do(monkeypatch, capsys):
    with monkeypatch.context() as patch:
        patch.setattr(sys, "platform", "win32")
        patch.delitem(vars(byzmesh), "run", raising=False)  # undoing another test's patch leaves it there
        with pytest.raises(SystemExit, match="2"):
            main()
        with pytest.raises(BadInput, match="WSL"):
            _ = byzmesh.run
    assert "WSL" in capsys.readouterr().err
