"""A user's own code: from files, as objects, and through entry points."""

import importlib
import json
import random
import shutil
import sys
from pathlib import Path
from unittest import mock

import networkx as nx
import numpy as np
import pytest
import torch
from harness import BLOBS, EXAMPLES, SMALL, flags, installed, launch, run_blobs, sha, untimed
from torch import nn

import byzmesh
from byzmesh import RunFailed


def examples(folder):
    kinds = {kind: f"my_{kind}" for kind in ("rule", "attack", "dataset", "topology")} | {"model": "MyModel"}
    return {kind: f"{folder}/my_{kind}.py:{name}" for kind, name in kinds.items()} | {"agents": 8, "byz": 1}


def test_the_examples_run_as_processes_and_resume_once_their_files_are_gone(start):
    shutil.copytree(EXAMPLES, "mine")
    job = examples("mine") | {"rule": "arc+mine/my_rule.py:my_rule:reach=0.9"}
    running = start(*flags(**job))
    wanted, longer = sha(**job), sha(rounds=50, **job)
    assert (running.wait(), running.summary["model_sha256"]) == (0, wanted), running.output
    assert running.summary["test_accuracy"] > 0.9
    assert wanted != sha(**job | {"rule": "arc+mine/my_rule.py:my_rule"})
    shutil.rmtree("mine")
    assert (
        json.loads(launch("resume", running.folder, "--rounds", 50, "--json", "--no-report").stdout)["model_sha256"]
        == longer
    )


def test_objects_equal_their_built_in_twins_and_the_saved_experiment_repeats():
    with np.load(BLOBS["dataset"]) as file:
        arrays = dict(file)
    layer, pull = nn.Linear(8, 6), 2.0
    nn.init.zeros_(layer.weight), nn.init.zeros_(layer.bias)

    def rule(own, inbox, ctx):
        return own + torch.tensor(ctx.weights) @ (inbox - own)

    objects = {"topology": nx.cycle_graph(5), "dataset": arrays, "model": layer, "rule": rule}
    own = run_blobs(attack=lambda ctx: -pull * ctx.mean, byz_ids=[1], l2=0.01, **objects)
    twin = run_blobs(
        topology="ring", agents=5, byz_ids=[1], rule="mean", attack="sign-flip:scale=2", transport="inproc", init=0
    )
    assert untimed(own.metrics) == [pytest.approx(row, abs=1e-5) for row in untimed(twin.metrics)]
    assert not layer.weight.any()
    again = launch("--config", own.folder / "experiment.yaml", "--transport", "inproc", "--no-report", "--json")
    assert json.loads(again.stdout)["model_sha256"] == own.summary["model_sha256"]


def test_globals_and_global_generators_do_not_tie_agents_together():
    Path("attacks.py").write_text(
        "import random, numpy, torch\nfrom helper import STEP\ncalls = []\n"
        "def noisy(own, inbox, ctx, size=1):\n    calls.append(0)\n"
        "    return inbox.mean(0) + STEP * size * (torch.randn_like(own)"
        " + numpy.random.rand() + random.random() + len(calls))\n"
    )
    Path("helper.py").write_text("STEP = 0.01\n")
    job, state = {"rule": "attacks.py:noisy,size=0.5", **SMALL}, np.random.get_state()[1].copy()
    first = sha(**job)
    assert run_blobs(**job).summary["model_sha256"] == first
    assert (np.random.get_state()[1] == state).all()
    Path("helper.py").write_text("STEP = 0.02\n")
    assert sha(**job) != first


def test_any_module_will_do():
    class Odd(nn.Module):
        def __init__(self, num_classes):
            super().__init__()
            self.frozen, self.unused = nn.Linear(8, 16).requires_grad_(False), nn.Linear(1, 1)
            self.norm, self.head = nn.BatchNorm1d(16), nn.LazyLinear(num_classes)
            self.register_buffer("mask", torch.tensor(-torch.inf))

        def forward(self, x):
            return self.head(self.norm(self.frozen(x))).maximum(self.mask)

    one, many = (
        run_blobs(model=Odd, transport="inproc", rounds=k, diagnostics=k == 1, eval_samples=50) for k in (1, 40)
    )
    assert (many.status, many.summary["test_accuracy"] > 0.5) == ("finished", True)
    assert not any(agent["rejected"] for agent in many.summary["agents"])
    assert one.state_dict()["frozen.weight"].equal(many.state_dict()["frozen.weight"])


def test_data_in_the_forms_that_python_code_holds_it():
    x, y = torch.randn(60, 3), torch.arange(60) % 3
    test = torch.arange(60) // 3 % 5 == 4
    parts = (x[~test], y[~test]), (x[test], y[test])
    forms = [(x, y), parts, [*parts[0], *parts[1]], tuple(torch.utils.data.TensorDataset(*part) for part in parts)]
    assert len({sha(dataset=form, agents=2, rounds=3) for form in forms}) == 1


@pytest.mark.usefixtures("unpainted")
def test_a_sweep_takes_plug_ins_and_runs_again_when_one_is_edited():
    shutil.copytree(EXAMPLES, "mine")
    base = BLOBS | SMALL | {"attack": "my_attack.py", "rule": "my_rule.py:my_rule"}
    Path("mine/s.yaml").write_text(f"base: {json.dumps(base)}\ngrid:\n  rule.reach: [0.5, 2]\n")
    study = byzmesh.sweep("mine/s.yaml", quiet=True)
    job = SMALL | {"attack": "mine/my_attack.py", "rule": "mine/my_rule.py:my_rule:reach=2"}
    assert study.results[1]["model_sha256"] == sha(**job) != study.results[0]["model_sha256"]
    Path("mine/my_attack.py").write_text("def my_attack(ctx):\n    return ctx.model\n")
    assert "2 cells, 0 already done" in launch("sweep", "mine/s.yaml", "--dry-run").stderr


def test_a_name_that_is_both_built_in_and_installed_is_refused():
    environment = installed("lab_models-1.0", "[byzmesh.models]\nlinear = lab_models:MyModel\n", "my_model.py")
    done = launch(*flags(model="linear", transport="inproc", **SMALL), env=environment)
    assert (done.returncode, "lab_models:MyModel" in done.stderr) == (2, True)


def test_an_entry_point():
    offered = "[byzmesh.rules]\nnear_ones = lab_rules:my_rule\nbroken = nowhere:rule\n"
    environment = installed("lab_rules-1.2", offered, "my_rule.py")
    listed = launch("list", "rules", env=environment).stdout
    assert ("near-ones:reach=1.2" in listed, "Cannot be loaded" in listed) == (True, True)
    with mock.patch("warm.COLD", True):  # so that the agents' fork server must find the package by itself
        done = launch(*flags(rule="Near_Ones:reach=2", **SMALL), "--json", env=environment)
    assert json.loads(done.stdout)["model_sha256"] == sha(rule=f"{EXAMPLES}/my_rule.py:reach=2", **SMALL)
    launch("compose", *flags(rule="near-ones", out="project", **SMALL), env=environment)
    assert '"lab-rules==1.2"' in Path("project/pyproject.toml").read_text()


@pytest.mark.parametrize("transport", ["zmq", "inproc"])
@pytest.mark.parametrize(
    ("kind", "body", "told"),
    [
        ("rule", "own, inbox, ctx):\n    return own + 1 / 0", 'bad.py", line 2, in bad\n    return own + 1 / 0'),
        ("rule", "own, inbox, ctx):\n    return inbox", "returned the shape (3, 54). It must return a flat model"),
        ("rule", "own):\n    return own.mul_(2)", "wrote to `own`"),
        ("attack", "ctx):\n    return ctx.modle", "AttributeError: 'AttackContext' object has no attribute 'modle'"),
        ("attack", "ctx):\n    return ctx.model[1:]", "returned the shape (53,)"),
        ("attack", "ctx):\n    return ctx.model.neg_()", "wrote to a model"),
    ],
)
def test_a_plug_in_that_fails_in_a_run_is_named(kind, body, told, transport):
    Path("bad.py").write_text(f"def bad({body}\n")
    with pytest.raises(RunFailed, match=rf"The {kind} bad\.py:bad") as failure:
        run_blobs(transport=transport, **{kind: "bad.py:bad"}, **SMALL)
    # An agent that fails may take its last message with it, and a second note then says that it was missed.
    (note,) = [note for note in failure.value.results.summary["notes"] if "bad.py" in note]
    assert told in note
    assert "This was in round 0." in note
    assert "byzantine.py" not in note


def test_an_imported_function_travels_with_its_code_and_its_typed_options(monkeypatch, tmp_path):
    Path("project.py").write_text(
        "from pathlib import Path\ncalls = []\n"
        "def rule(neighbours, own, ctx, *, where: Path = Path()):\n    calls.append(where / 'x')\n"
        "    ctx.state['before'], before = own, ctx.state.get('before', own)\n"
        "    return (before + neighbours.mean(0)) / 2 + len(calls) * (ctx.round < 5) / 100\n"
    )
    with monkeypatch.context() as patch:  # a run of processes under another path would need a new fork server
        patch.syspath_prepend(tmp_path)
        half = run_blobs(rule=importlib.import_module("project").rule, **SMALL | {"rounds": 5}, transport="inproc")
    wanted = run_blobs(rule="project.py:rule:where=a/b", **SMALL).summary["model_sha256"]
    Path("project.py").unlink()
    monkeypatch.delitem(sys.modules, "project")
    assert byzmesh.resume(half.folder, rounds=10, quiet=True, no_report=True).summary["model_sha256"] == wanted


def test_a_models_constants_counters_and_own_randomness():
    class Model(nn.Module):
        def __init__(self):
            super().__init__()
            self.norm, self.head = nn.BatchNorm1d(8, momentum=None), nn.Linear(8, 6)
            self.register_buffer("scale", torch.tensor(3.0))

        def forward(self, x):
            return self.head(self.norm(x)) * self.scale * (random.random() if self.training else 1)

    job = {"model": Model, "rule": "mean", "transport": "inproc", **SMALL}
    resumed = byzmesh.resume(run_blobs(**job | {"rounds": 5}).folder, rounds=10, quiet=True, no_report=True)
    assert (resumed.summary["model_sha256"], resumed.state_dict()["scale"]) == (sha(**job), 3)


def test_simulating_a_plug_in_rule_leaves_the_attacks_random_numbers_alone():
    def attack(ctx):
        draws = {(float(torch.rand(())), ctx.rule(ctx.model))[0] for _ in range(3)}
        return ctx.model if len(draws) == 3 else 1 / 0

    assert run_blobs(rule=lambda own: own, attack=attack, transport="inproc", **SMALL).status == "finished"


def test_a_rule_may_judge_neural_models_by_their_loss():
    def best(own, inbox, ctx):
        draws = {(ctx.loss(own), float(torch.rand(()))) for _ in range(3)}
        assert (len({loss for loss, _ in draws}), len(draws)) == (1, 3)
        return min([own, *inbox], key=ctx.loss)

    assert run_blobs(rule=best, model="mlp:dropout=0.5", transport="inproc", **SMALL).status == "finished"
