"""What the reader makes of what was heard: membership, reconstruction, and where users see them."""

import base64
import json
from pathlib import Path

import numpy as np
import pytest
import torch
from harness import CASES, csv_rows, planned, plugin, run_inproc
from sklearn.metrics import roc_auc_score
from torch import nn
from torch.utils.data import DataLoader, default_collate

from byzmesh import BadInput, compare, sweep
from byzmesh.runlog.records import RunFolder, cached
from byzmesh.runlog.records.listening import heard_in
from byzmesh.runlog.records.samples import dealt_samples, reload_dataset

FOUR = {"agents": 4, "topology": "complete", "attack": "curious", "rounds": 6, "eval_every": 6}
DIGITS = FOUR | {"dataset": "digits", "lr": 0.1, "batch_size": 1}


def victims(results):
    return {agent["id"]: agent for agent in results.summary["agents"] if agent["membership_auc"] is not None}


def samples_of(results):
    folder = RunFolder(results.folder)
    plan = folder.read_plan()
    return folder, plan, dealt_samples(folder, reload_dataset(plan), plan.honest)


@pytest.fixture
def noise():
    """Labels that the features say nothing of, so that a model can only learn them by heart."""
    rng = np.random.default_rng(0)
    x, y = rng.normal(size=(2120, 60)).astype(np.float32), rng.integers(4, size=2120)
    np.savez("noise.npz", x_train=x[:120], y_train=y[:120], x_test=x[120:], y_test=y[120:])
    return FOUR | {"dataset": "noise.npz", "rounds": 30, "eval_every": 30}


@pytest.mark.parametrize("settings", [{}, {"algorithm": "fedavg"}, {"partition": "site"}], ids=str)
def test_the_columns_are_those_of_the_models_that_were_heard(settings):
    by_site = {"dataset": f"{CASES}/sites.csv:site=site,test=sites-test.csv", "agents": None}
    results = run_inproc(**FOUR | settings | (by_site if "partition" in settings else {}))
    folder, plan, samples = samples_of(results)
    (listener,) = plan.listeners
    snapshot = folder.read_snapshots(6, [listener])[listener]

    def losses(model, part):
        classes = plan.data.task.classes
        logits = plan.data.task.features(part.x) @ model[:-classes].reshape(classes, -1).T + model[-classes:]
        if plan.data.task.name == "regression":
            return np.square(logits.ravel() - part.y.ravel())
        return torch.nn.functional.cross_entropy(torch.tensor(logits), torch.tensor(part.y), reduction="none").numpy()

    assert victims(results).keys() == heard_in(snapshot).keys() == set(plan.honest) - {listener}
    for m, heard in heard_in(snapshot).items():
        shard, test = samples.shards[m], samples.test
        if plan.by_site:
            weights = 1.0 * (test.site == plan.agents[m].site)
        else:
            weights = np.array([np.mean(shard.y == y) / np.mean(test.y == y) for y in test.y])
        both = shard.joined(test)
        scores = {
            "": -losses(heard.model, both),
            "relative_": losses(snapshot["model"], both) - losses(heard.model, both),
        }
        for prefix, score in scores.items():
            truth, weighted = np.arange(len(both)) < len(shard), [*np.ones(len(shard)), *weights]
            expected = roc_auc_score(truth, score, sample_weight=weighted)
            assert victims(results)[m][f"{prefix}membership_auc"] == pytest.approx(expected, abs=1e-3)
    each = [victim["membership_auc"] for victim in victims(results).values()]
    assert results.summary["membership_auc"] == pytest.approx(np.mean(each))
    assert results.summary["worst_membership_auc"] == max(each)


def test_what_is_learned_by_heart_leaks_and_privacy_lowers_that_and_the_control_stays_at_chance(noise):
    plain, private = (run_inproc(**noise, beta=0.05, privacy=each).summary for each in ("none", "epsilon=1"))
    assert plain["membership_auc"] > 0.65
    assert private["membership_auc"] < plain["membership_auc"] - 0.1
    for summary in (plain, private):
        assert summary["control_membership_auc"] == pytest.approx(0.5, abs=0.02)


@pytest.mark.parametrize("reduction", ["none", "mean"])
def test_a_users_loss_scores_each_sample_whatever_it_returns(noise, reduction):
    source = f"def mine(output, y):\n    return torch.nn.functional.cross_entropy(output, y, reduction='{reduction}')\n"
    job = noise | {"rounds": 3, "eval_samples": 150, "model": "mlp:hidden=4"}
    own, usual = run_inproc(**job, loss=plugin(source)), run_inproc(**job)
    assert own.summary["membership_auc"] == pytest.approx(usual.summary["membership_auc"], abs=1e-3)


def test_a_loss_that_says_nothing_of_one_sample_does_not_pass_for_privacy():
    source = "def mine(output, y):\n    return (output - output.mean(0)).square().mean()\n"
    summary = run_inproc(**FOUR, loss=plugin(source), eval_samples=20).summary
    assert summary["membership_auc"] is None
    assert any("the same for all samples" in note for note in summary["notes"])


def test_too_few_non_members_leave_the_tpr_out_and_say_why(noise):
    summary = run_inproc(**noise, eval_samples=80).summary
    assert (summary["status"], summary["membership_tpr"]) == ("finished", None)
    assert summary["membership_auc"] > 0.65
    assert any("Raise --eval-samples" in note for note in summary["notes"])


def test_members_of_a_class_that_is_not_tested_are_left_out_and_counted(noise):
    data = dict(np.load("noise.npz"))
    np.savez("noise.npz", **data | {"y_test": data["y_test"].clip(max=2)})
    results = run_inproc(**noise | {"rounds": 1})
    plan = RunFolder(results.folder).read_plan()
    count = sum(plan.agents[n].class_counts[3] for n in victims(results))
    assert any(f"leaves out {count} sample(s)" in note for note in results.summary["notes"])


def test_a_collate_fn_that_reorders_its_batch_leaves_each_sample_its_class(noise):
    data = np.load("noise.npz")
    train, test = (
        list(zip(data[f"x_{part}"][:300], data[f"y_{part}"].tolist(), strict=False)) for part in ("train", "test")
    )

    def auc(order):
        loaders = [
            DataLoader(part, 30, collate_fn=lambda rows: default_collate(rows[::order])) for part in (train, test)
        ]
        job = FOUR | {"dataset": tuple(loaders), "model": torch.nn.Linear(60, 4), "rounds": 1, "beta": 0.3}
        torch.nn.init.zeros_(job["model"].weight)
        torch.nn.init.zeros_(job["model"].bias)
        return run_inproc(**job).summary["membership_auc"]

    assert auc(-1) == pytest.approx(auc(1), abs=1e-3)


@pytest.mark.parametrize("task", ["regression", "multilabel", "language"])
def test_other_tasks_leak_what_they_learn_by_heart(task):
    rng = np.random.default_rng(0)
    x, y = rng.normal(size=(340, 60)).astype(np.float32), rng.normal(size=340)
    job = {"lr": 0.05, "rounds": 30, "eval_every": 30, "partition": "iid", "task": task}
    if task == "multilabel":
        y, job["lr"] = rng.integers(2, size=(340, 3)), 1
    elif task == "language":
        tokens = rng.integers(50, size=(340, 3))
        x, y = tokens[:, :-1], tokens[:, 1:]
        job |= {"model": "gru", "optimizer": "sgd", "lr": 1, "rounds": 15, "eval_every": 15}
    np.savez("data.npz", x_train=x[:40], y_train=y[:40], x_test=x[40:], y_test=y[40:])
    if task == "language":
        with pytest.raises(BadInput, match="Add --split reshuffled"):
            run_inproc(**FOUR | job, dataset="data.npz")
        job["split"] = "reshuffled"
    summary = run_inproc(**FOUR | job, dataset="data.npz").summary
    assert summary["membership_auc"] > 0.75
    assert summary["control_membership_auc"] == pytest.approx(0.5, abs=0.05)


@pytest.mark.parametrize(
    "settings",
    [
        {"rounds": 1},
        {"model": "mlp:hidden=8", "augment": True, "clip_norm": 0.1},
        {"agents": 6, "topology": "dumbbell", "eval_samples": 5},
        {"algorithm": "fedavg", "peers": 2, "byz": 2, "attack": ["curious:reconstruct=true", "alie"], "rule": "tm"},
    ],
    ids=lambda settings: "-".join(settings),
)
def test_a_batch_of_one_comes_back_exactly(settings):
    summary = run_inproc(**DIGITS | {"attack": "curious:reconstruct=true"} | settings).summary
    assert summary["reconstruction_error"] < 1e-3
    assert summary["reconstruction_correlation"] > 0.9999
    assert summary["control_reconstruction_error"] > 0.2


def test_under_privacy_it_is_the_noise_that_keeps_a_batch_from_coming_back(monkeypatch):
    job = DIGITS | {"attack": "curious:reconstruct=true", "eval_every": 1}

    def errors():
        rows = run_inproc(**job, privacy="noise=1").agent_metrics
        return [row["reconstruction_error"] for row in rows if row["reconstruction_error"] is not None]

    assert min(errors()) > 0.5
    monkeypatch.setattr("byzmesh.privacy.draws.gaussian", lambda words, size, deviation: np.zeros(size, np.float32))
    assert np.median(errors()) < 1e-3  # so the batches that were compared are the true ones


def test_pictures_are_drawn_and_stored_only_on_request(unpainted):
    for attack in ("curious", "curious:reconstruct=true", "curious:pictures=true"):
        results = run_inproc(**DIGITS | {"attack": attack, "no_report": attack == "curious"})
        folder, plan, samples = samples_of(results)
        pictures = cached(folder, 6).pictures
        heard = heard_in(*folder.read_snapshots(6, plan.listeners).values())
        assert all((each.gradient is None) == (attack == "curious") for each in heard.values())
        assert len(pictures) == 3 * ("pictures" in attack)
        if attack != "curious":
            assert ("What was reconstructed" in folder.report.read_text()) == bool(pictures)
    for picture in pictures:
        true, found = (np.frombuffer(base64.b64decode(each), np.uint8) for each in (picture.true, picture.found))
        assert abs(true - found.astype(int)).max() <= 1
        assert max(np.corrcoef(x.ravel(), true)[0, 1] for x in samples.shards[picture.victim].x) > 0.9999


def test_a_listener_on_a_gpu_recovers_the_same(gpus):
    job = FOUR | {"attack": "curious:reconstruct=true", "batch_size": 1}
    on_gpus, on_cpu = run_inproc(**job, device="cuda").summary, run_inproc(**job).summary
    assert on_gpus["membership_auc"] == pytest.approx(on_cpu["membership_auc"], abs=1e-3)
    assert on_gpus["reconstruction_error"] < 1e-3


def test_gradients_of_a_users_data_come_with_a_warning():
    assert "as private as the data" in planned(attack="curious:reconstruct=true").warnings[0]
    assert not planned(attack="curious:reconstruct=true", dataset="digits").warnings


@pytest.mark.parametrize(
    ("settings", "said"),
    [
        ({"attack": "curious:pictures=true"}, "drawn only for mnist"),
        ({"rule": "median"}, "Use --rule mean"),
        ({"algorithm": "dgd"}, "Use --algorithm dsgd"),
        ({"algorithm": "dsgd:gossip=2"}, "without gossip"),
        ({"momentum": 0.5}, "without --momentum"),
        ({"compress": "bf16"}, "under --compress"),
        ({"link": "loss=0.1"}, "under --link loss"),
        ({"peers": 1}, "under --peers"),
        ({"dataset": "digits", "model": "cnn"}, "first layer must be linear"),
        ({"agents": 6, "topology": "ring"}, "all of its neighbours"),
        ({"agents": 5, "byz": 2, "rule": "mean", "attack": ["curious:reconstruct=true", "alie"]}, "may attack"),
        ({"privacy": "noise=1,secret=true"}, "are secret"),
    ],
)
def test_a_reconstruction_that_cannot_work_is_refused(settings, said):
    with pytest.raises(BadInput, match=said):
        planned(**{"attack": "curious:reconstruct=true"} | settings)


def network_behind(before):
    def network(shape, classes):
        model = nn.Sequential(nn.Flatten(), nn.Linear(64, 8), nn.Tanh(), nn.Dropout(0.1), nn.Linear(8, classes))
        model.register_forward_pre_hook(lambda module, inputs: before(*inputs))
        return model

    return network


@pytest.mark.parametrize("before", [lambda x: (x - 0.13) / 0.31, lambda x: x / 255, lambda x: x.flip(-1)])
def test_a_model_that_changes_its_samples_would_hide_their_reconstruction_and_is_refused(before):
    with pytest.raises(BadInput, match="changes a sample before its first layer"):
        planned(attack="curious:reconstruct=true", dataset="digits", model=network_behind(before))


def test_a_users_model_that_takes_its_samples_as_they_are_is_reconstructed():
    assert planned(attack="curious:reconstruct=true", dataset="digits", model=network_behind(torch.clone)).reconstructs


def test_membership_stands_beside_the_accuracy_in_every_output(noise, unpainted, capsys):
    results = run_inproc(**noise | {"quiet": False, "no_report": False, "eval_every": 15})
    auc, out = f"{results.summary['membership_auc']:.4f}", capsys.readouterr()
    assert f"membership auc {auc}" in out.err
    assert "learned of 3 victims" in out.out
    assert f"Membership auc: victims' mean {auc}" in out.out.splitlines()[-1]
    assert json.loads((results.folder / "summary.json").read_text())["membership_tpr"] > 0.01
    assert [row["membership_auc"] != "" for row in csv_rows(results.folder / "metrics.csv")] == [False, True, True]
    assert sum(row["control_membership_tpr"] != "" for row in csv_rows(results.folder / "agents.csv")) == 6
    assert auc in (results.folder / "report.html").read_text()
    assert auc in results._repr_html_()
    compare([results.folder, run_inproc(**noise | {"attack": None}).folder], out="both.html")
    assert auc in Path("both.html").read_text()


def test_a_sweep_compares_a_graph_with_a_server_without_any_byz(noise, cells_here, unpainted, capsys):
    base = noise | {"lr": 0.2, "rule": "mean", "topology": "er"}
    study = sweep({"base": base, "grid": {"algorithm": ["dsgd", "fedavg"]}, "seeds": 1}, out="study")
    assert [row["membership_auc"] > 0.65 for row in study.results] == [True, True]
    assert "membership AUC" in Path("study/table.md").read_text()
    assert "warning" not in capsys.readouterr().err
