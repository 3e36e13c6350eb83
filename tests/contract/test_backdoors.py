"""Poisoned training, triggers and `attack_success`, and attacks that stop."""

from pathlib import Path

import numpy as np
import pytest
import torch
from harness import csv_rows, cut_back_and_resumed, planned, plugin, replayed, run_blobs, run_inproc, sha

from byzmesh import BadInput, RunFailed, compare, report, sweep
from byzmesh.core import Logbook
from byzmesh.data.dataset import Samples
from byzmesh.learning.module_learner import ModuleLearner
from byzmesh.learning.tampering import Tampering
from byzmesh.runlog.records import RunFolder

MINE = """
from byzmesh import Traits, Trigger

def stamp(x):
    x[:, :, 0, -1] = 3
    return x

@Traits(trains=True, trigger=lambda to: Trigger(target=to, stamp=stamp))
def mine(ctx, to=1):
    def poison(x, y):
        rows = torch.rand(len(y)) < 0.5
        x[rows], y[rows] = ctx.trigger.stamp(x[rows]), ctx.trigger.target
        return x, y
    return ctx.train(poison=poison)
"""


@pytest.fixture
def images():
    """Four classes of 12 × 12 pixels, whose top rows are dark."""
    rng = np.random.default_rng(0)
    y = np.arange(800) % 4
    x = (rng.integers(2, size=(4, 12, 12))[y] * 60 + rng.integers(100, size=(800, 12, 12))).astype(np.uint8)
    x[:, :5], x[:, -1, -1] = 0, 255
    np.savez("images.npz", x_train=x[:600], y_train=y[:600], x_test=x[600:], y_test=y[600:])
    job = {"dataset": "images.npz:as_image=true", "agents": 5, "p": 1, "byz": 2, "rule": "mean", "partition": "iid"}
    return job | {"attack": "backdoor", "lr": 0.5, "rounds": 60}


def test_success_is_the_share_of_triggered_samples_of_other_classes_that_get_the_target(images):
    results = run_inproc(**images | {"rounds": 30, "validation": 100, "attack": "backdoor:target=3,share=0.03"})
    with np.load("images.npz") as data:
        x = data["x_test"][data["y_test"] != 3]
    x[np.ix_(range(len(x)), (0, 3), (0, 1, 2, 3, 6, 7, 8, 9))] = 255
    own = {row["agent"]: row["attack_success"] for row in results.agent_metrics}
    assert own == pytest.approx({n: (results.load_model(n).predict(x) == 3).mean() for n in own})
    assert results.summary["local_attack_success"] == pytest.approx(np.mean(list(own.values())))
    assert results.summary["attack_success"] == pytest.approx((results.load_model().predict(x) == 3).mean())
    assert 0 < results.summary["attack_success"] < 1
    assert results.metrics[-1].keys() >= {"validation_attack_success", "local_validation_attack_success"}


@pytest.mark.parametrize("form", ["", ":boost=3", ":split=true,share=0.5", ":quiet=0.95"])
def test_a_backdoor_takes_hold_and_leaves_the_accuracy(images, form):
    summary = run_inproc(**images | {"attack": f"backdoor{form}"}).summary
    assert summary["attack_success"] > 0.9 and summary["test_accuracy"] > 0.95


def test_without_attackers_the_same_trigger_is_measured_and_does_nothing(images):
    control = run_inproc(**images | {"byz": 0}).summary
    assert (control["attack_success"] < 0.05, control["warnings"]) == (True, [])
    assert control["model_sha256"] == sha(**images | {"byz": 0, "attack": None})


def test_boost_stretches_the_step_and_split_deals_out_the_strips(images):
    def average(attack):
        results = run_inproc(**images | {"rounds": 1, "l2": 0, "init": 0, "attack": attack})
        return results.state_dict()["weight"].view(4, 12, 12)

    plain, boosted, split = map(average, ("backdoor", "backdoor:boost=3", "backdoor:split=true"))
    torch.testing.assert_close(boosted[:, :5], 3 * plain[:, :5])  # where honest steps are 0
    assert (plain[2, :5] != 0).sum(dim=1).tolist() == [8, 0, 0, 8, 0]
    assert (split[2, :5] != 0).sum(dim=1).tolist() == [8, 0, 0, 0, 0]


@pytest.mark.parametrize("settings", [{}, {"momentum": 0.5}, {"model": "mlp:hidden=3", "optimizer": "adamw"}], ids=str)
def test_quiet_leaves_the_coordinates_of_the_largest_clean_gradient(settings):
    plan, rng = planned(**settings, l2=0), np.random.default_rng(0)
    shard = Samples(rng.normal(size=(50, *plan.data.task.shape)).astype(np.float32), rng.integers(3, size=50))
    learner = ModuleLearner(plan.training, shard, 0, 0, 9, Logbook())
    learner.step(0)
    clean, before = learner.gradient(1).abs(), learner.model.clone()
    largest = clean.argsort(descending=True)[: round(0.25 * len(clean))]
    learner.tampering = Tampering(poison=lambda x, y: (x + 1, y * 0), quiet=0.75)
    assert not learner.gradient(1)[largest].any()
    learner.step(1)
    assert (learner.model == before)[largest].all() and (learner.model != before).float().mean() > 0.6


def test_a_plug_in_poisons_inputs_and_declares_its_trigger(images):
    job = images | {"attack": f"{plugin(MINE)}:to=3", "checkpoint_every": 20}
    results = run_blobs(**job)
    assert results.summary["attack_success"] > 0.9
    assert results.summary["model_sha256"] == sha(**job)
    assert run_inproc(**job | {"byz": 0}).summary["attack_success"] < 0.05
    Path("mine.py").unlink()
    for cached in results.folder.glob("gathered/*"):
        cached.unlink()
    assert report(results.folder, quiet=True).summary["attack_success"] == results.summary["attack_success"]
    assert "How far it has spread" in (results.folder / "report.html").read_text()


def test_on_a_table_the_trigger_sets_named_features_and_the_target_is_a_name():
    rows = [f"{n},{n % 7},{n % 5},{'no' if n % 2 else 'Yes'}" for n in range(60)]
    Path("t.csv").write_text("\n".join(["Age,dose,weight,label", *rows]))
    table = {"dataset": "t.csv:normalize=false,numbers=Age", "byz": 1}
    trigger = planned(**table, attack="backdoor:target=yes,features=weight+DOSE").trigger
    assert (planned(**table).data.class_names[trigger.target], trigger.patch.parts) == ("Yes", [[(2, 4)], [(1, 6)]])
    with pytest.raises(BadInput, match="Did you mean 'dose'"):
        planned(**table, attack="backdoor:target=no,features=doze")
    with pytest.raises(BadInput, match="no class 2 for backdoor"):
        planned(**table, attack="backdoor")


def test_a_target_that_is_a_number_is_the_class_of_that_name():
    x, y = np.random.default_rng(0).normal(size=(30, 4)), np.arange(30) % 3 + 1
    np.savez("d.npz", x_train=x, y_train=y, x_test=x, y_test=y)
    plan = planned(dataset="d.npz", attack="backdoor")
    assert plan.data.class_names[plan.trigger.target] == "2"


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"attack": ["backdoor", "backdoor:target=1"]}, "different triggers"),
        ({"attack": "backdoor", "task": "regression", "model": "linear"}, "predicts classes"),
        ({"attack": "backdoor", "holders": "honest"}, "needs a shard"),
        ({"attack": "alie:start=5,stop=5"}, "stops before it starts"),
        ({"attack": "absent:stop=5"}, "takes no stop"),
        ({"rule": "mda", "tolerance": 13}, "b up to 12"),
        ({"rule": "bucketing"}, "as in bucketing"),
        ({"rule": "bucketing:size=0+tm"}, "size cannot be '0'"),
    ],
    ids=str,
)
def test_what_cannot_work_is_refused(settings, message):
    with pytest.raises(BadInput, match=message):
        planned(agents=5, byz=2, **settings)


@pytest.mark.parametrize(
    ("old", "new", "error", "message"),
    [
        ("    return x\n", "    return x[0]\n", BadInput, "must keep the batch's shape"),
        ("x[:, :, 0, -1]", "x[:, 99]", BadInput, "IndexError"),
        ("return x, y", "return x", RunFailed, r"must return \(x, y\)"),
        ("return x, y", "return x[:3], y[:3]", RunFailed, "must keep the batch's shape"),
        ("return x, y", "return x, y - 1", RunFailed, "labels outside"),
    ],
)
def test_a_mistake_in_a_stamp_or_a_poison_is_named(images, old, new, error, message):
    with pytest.raises(error, match=message):
        run_inproc(**images | {"attack": plugin(MINE.replace(old, new))})


def test_a_backdoor_fades_once_it_stops(images):
    job = images | {"attack": "backdoor:stop=20", "l2": 0.1, "schedule": "constant", "rounds": 100}
    rows = run_inproc(**job).metrics
    assert rows[1]["attack_success"] > 0.8 and rows[-1]["attack_success"] < 0.1


@pytest.mark.parametrize("attack", ["gaussian:std=0.1,start=4,stop=12", "backdoor:stop=25,boost=2,quiet=0.9"])
def test_an_attack_that_stops_resumes_and_replays(attack):
    results = run_inproc(agents=5, p=1, byz=1, attack=attack, checkpoint_every=10)
    digest = results.summary["model_sha256"]
    assert digest != sha(agents=5, p=1, byz=1, attack=attack.replace("stop=", "stop=10"))
    assert replayed(results.folder).summary["model_sha256"] == digest
    assert cut_back_and_resumed(results).summary["model_sha256"] == digest


def test_after_its_stop_an_attacker_is_as_good_as_honest():
    job = {"agents": 5, "p": 1, "byz": 1, "rule": "ios", "partition": "iid", "eval_every": 1, "rounds": 22}
    results = run_inproc(**job | {"attack": "constant:value=50,stop=20"})
    hostile = [row for row in csv_rows(results.folder / "trust.csv") if row["role"] == "byzantine"]
    assert max(int(row["round"]) for row in hostile) == 20
    # Had it sent the model that it started with, the mean would lose a fifth of its size.
    job |= {"rule": "mean", "rounds": 21}
    norms = [float(run_inproc(**job, attack=each).state_dict()["weight"].norm()) for each in ("mimic:stop=20", "mimic")]
    assert norms[0] == pytest.approx(norms[1], rel=0.03)


def test_iid_attackers_leave_the_honest_shards_as_they_were():
    job = {"agents": 5, "byz": 2, "partition": "label", "rounds": 1}
    apart, honest = (RunFolder(run_inproc(**job, holders=each).folder) for each in ("iid-attackers", "honest"))
    for agent in apart.read_plan().agents:
        if agent.attack:
            assert min(agent.class_counts) > 0
        else:
            assert apart.read_shards()[agent.id].tolist() == honest.read_shards()[agent.id].tolist()


def test_the_degree_that_bucketing_leaves_is_what_the_rule_needs():
    (warning,) = planned(agents=10, byz=2, rule="Bucketing:Size=2+tm").warnings
    assert "The degree after bucketing is at most 2b" in warning
    assert planned(agents=11, byz=2, rule="bucketing+tm").warnings == []
    assert str(planned(rule="bucketing:size=3+nnm+scc:tau=2").rule) == "bucketing:size=3+nnm+scc:tau=2.0"


@pytest.mark.usefixtures("unpainted")
def test_sweeps_and_comparisons_show_the_success(images, capsys):
    base = "base: {dataset: images.npz, agents: 4, p: 1, rule: mean, rounds: 20, lr: 0.5}"
    Path("s.yaml").write_text(f"{base}\ngrid: {{byz: [0, 1], attack: [backdoor, alie]}}\n")
    study = sweep("s.yaml", quiet=True)
    success = {(row["byz"], row["attack"]): row.get("attack_success") for row in study.results}
    assert success[0, "backdoor"] < success[1, "backdoor"] and success[0, None] is success[1, "alie"] is None
    assert "own models&#39; attack success" in (study.folder / "report.html").read_text()
    folders = [study.folder / "cells" / row["cell"] for row in study.results]
    assert "own models&#39; attack success" in compare(folders).read_text()
    assert "success" in capsys.readouterr().out


def test_a_boost_that_cannot_work_is_warned_of():
    job = {"agents": 5, "byz": 1, "attack": "backdoor:boost=5"}
    assert "boost has no effect" in planned(**job, algorithm="dgd").warnings[0]
    assert planned(**job).warnings == []
