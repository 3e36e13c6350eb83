"""The numbers: worked cases, the same bits everywhere, and the main job."""

import csv
import json
import os
import subprocess
import sys
import zipfile
from itertools import cycle
from pathlib import Path

import numpy as np
import pytest
import torch
from harness import CASES, SECONDS, flags, honest, launch, run_blobs, sha, wide_data

from attacks.registry import ATTACKS
from byzmesh.core.files import read_arrays
from byzmesh.rules.registry import RULES
from launcher import Experiment, Traits, resume, run

EIGHT = {"topology": str(CASES / "eight.edges"), "byz_ids": "2,5"}
ROWS = list(csv.DictReader((CASES / "expected.csv").read_text().splitlines()))
MAIN_JOB = ["--topology", "er", "--p", "0.7", "--byz", "2"]


@pytest.mark.parametrize("transport", ["inproc", "zmq"])
@pytest.mark.parametrize("row", ROWS, ids=lambda row: f"{row['rule']}-{row['attack']}")
def test_worked_cases(row, transport):
    settings = {"partition": "label", "holders": "honest", "batch_size": "full", "rounds": 12, **EIGHT}
    summary = run_blobs(rule=row["rule"], attack=row["attack"], transport=transport, **settings).summary
    expected = {name: float(value) for name, value in row.items() if name not in ("rule", "attack")}
    assert {name: summary[name] for name in expected} == pytest.approx(expected, abs=1e-4)


@pytest.mark.parametrize(
    "settings",
    [
        *({"agents": 6, "byz": 2, "attack": attack} for attack in ("gaussian", "alie", "sign-flip", "duplicate")),
        {"topology": str(CASES / "eight.edges"), "byz_ids": "3,4", "knowledge": "local", "attack": "alie"},
    ],
    ids=lambda settings: f"{settings['attack']}-{settings.get('knowledge', 'omniscient')}",
)
def test_one_seed_gives_one_hash(settings):
    runs = [run_blobs(transport="gloo", **settings), run_blobs(eval_every=7, **settings)]
    assert [(each.status, each.summary["model_sha256"]) for each in runs] == [("finished", sha(**settings))] * 2
    assert sha(**settings) != sha(seed=1, **settings)


def test_the_same_experiment_twice_at_once_has_no_clash_and_no_crosstalk(start):
    job = {"agents": 5, "byz": 2, "attack": "alie", "rounds": 200}
    twins = [start(*flags(eval_every=every, **job)) for every in (70, 200)]
    assert [twin.wait() for twin in twins] == [0, 0]
    assert [twin.summary["model_sha256"] for twin in twins] == [sha(**job)] * 2


EVERY_RULE = [*(name for name in RULES.functions if name != "none"), "scc:tau=adaptive", "nnm+tm", "arc+ios", "none"]
EVERY_ATTACK = [
    *(name for name, attack in ATTACKS.functions.items() if not Traits.of(attack).on_wire),
    *(f"{name}:scale=search" for name in ("alie", "sign-flip", "dissensus", "spectral")),
    "gaussian:start=5",
    "absent:start=5",
    "duplicate:target=7",
]


@pytest.mark.parametrize(
    ("rule", "attack"), [*zip(EVERY_RULE, cycle(EVERY_ATTACK)), *zip(cycle(["cc"]), EVERY_ATTACK[len(EVERY_RULE) :])]
)
def test_each_rule_and_attack_gives_the_same_bits_on_zmq_and_inproc_and_after_a_resume(rule, attack):
    job = {**EIGHT, "rule": rule, "attack": attack, "rounds": 12}
    half = run_blobs(**job | {"transport": "inproc", "rounds": 12 if rule == "balance" else 7})  # it reads the total
    resumed, summary = resume(half.folder, rounds=12, quiet=True, no_report=True).summary, run_blobs(**job).summary
    assert (summary["status"], summary["model_sha256"]) == ("finished", resumed["model_sha256"])
    assert summary["trust"] == resumed["trust"]


@pytest.mark.parametrize("attack", ["ipm", "spectral", "dissensus:scale=search"])
def test_attacks_that_lack_their_taps_still_repeat(attack):
    job = {**EIGHT, "knowledge": "local", "attack": attack, "rule": "cc", "rounds": 12}
    half = run_blobs(**job | {"transport": "inproc", "rounds": 7})
    assert (
        run_blobs(**job).summary["model_sha256"]
        == resume(half.folder, rounds=12, quiet=True, no_report=True).summary["model_sha256"]
    )


def test_a_large_model_far_taps_and_random_arrival_order_give_the_same_bits(tmp_path):
    settings = {"dataset": wide_data(tmp_path / "wide.npz", 20_000), "topology": "ring", "byz_ids": [0], "rule": "tm"}
    settings["attack"] = "duplicate:target=5"
    results = run_blobs(link="jitter=8ms", **settings)
    assert results.status == "finished"
    assert results.summary["model_sha256"] == sha(**settings)


def test_every_figure_against_its_definition():
    results = run_blobs(transport="inproc", byz=3, rule="scc", beta=0.1, rounds=15)
    data, shards = np.load(CASES / "blobs.npz"), read_arrays(results.folder / "shards.safetensors")[0]
    with data:
        x, y, x_test, y_test = (data[key] for key in ("x_train", "y_train", "x_test", "y_test"))
    ids = [agent["id"] for agent in honest(results.summary)]
    models = np.array(
        [read_arrays(results.folder / f"agents/{n}/snapshots/0000015.safetensors")[0]["model"] for n in ids]
    )
    held = [shards[str(n)] for n in ids]

    def judge(model, x, y):
        logits = x.astype(float) @ model[:48].reshape(6, 8).T + model[48:]
        return np.log(np.exp(logits).sum(axis=1)) - logits[np.arange(len(y)), y], logits.argmax(axis=1) == y

    centre = models.mean(axis=0)
    train_loss, train_accuracy = np.mean([np.mean(judge(centre, x[rows], y[rows]), axis=1) for rows in held], axis=0)
    losses, right = judge(centre, x_test, y_test)
    mix = np.mean([np.bincount(y[rows], minlength=6) / len(rows) for rows in held], axis=0)
    population = sum(mix[c] * losses[y_test == c].mean() for c in range(6))
    expected = {
        "round": 15,
        "train_loss": train_loss,
        "test_loss": losses.mean(),
        "train_accuracy": train_accuracy,
        "test_accuracy": right.mean(),
        "gap": losses.mean() - train_loss,
        "generalization_error": population - train_loss,
        "label_shift": losses.mean() - population,
        "consensus_error": ((models - centre) ** 2).sum(axis=1).mean(),
        "local_test_accuracy": np.mean([judge(model, x_test, y_test)[1].mean() for model in models]),
    }
    assert {name: results.summary[name] for name in expected} == pytest.approx(expected, abs=1e-5)
    own = results.agent_metrics[-1]
    assert own["train_loss"] == pytest.approx(judge(models[-1], x[held[-1]], y[held[-1]])[0].mean(), abs=1e-5)
    assert own["test_loss"] == pytest.approx(judge(models[-1], x_test, y_test)[0].mean(), abs=1e-5)
    linear = torch.nn.Linear(8, 6)
    linear.load_state_dict(torch.load(results.folder / "model.pt", weights_only=True))
    np.testing.assert_allclose(linear.bias.detach(), centre[48:], atol=1e-6)


def test_a_diverged_model_is_a_result():
    done = launch(*flags(lr=1e30, schedule="constant", agents=3), "--json")
    summary = json.loads(done.stdout)
    assert (done.returncode, summary["status"]) == (0, "diverged")
    assert summary["test_loss"] is summary["test_accuracy"] is None


def test_the_main_job_on_mnist(real_data):
    data = real_data("mnist").parent
    done = launch(*MAIN_JOB, "--eval-every", 1000, "--json", env=os.environ | {"BYZMESH_DATA": str(data)})
    summary = json.loads(done.stdout)
    assert (summary["status"], summary["dataset"]) == ("finished", "mnist")
    assert summary["test_accuracy"] >= 0.88
    assert summary["test_loss"] < 0.5
    assert len({agent["pid"] for agent in summary["agents"]}) == 10
    job = {"byz": 2, "rule": "mean", "eval_every": 2000}
    undefended = run(Experiment(data_dir=data, transport="inproc", quiet=True, no_report=True, **job))
    assert undefended.summary["test_loss"] > 1.5


def test_the_wheel_runs_the_main_job_offline_beside_a_users_agent_py(tmp_path):
    build = [sys.executable, "-m", "hatchling", "build", "-t", "wheel", "-d", str(tmp_path)]
    subprocess.run(build, cwd=Path(__file__).parents[1], check=True, capture_output=True, timeout=SECONDS)
    with zipfile.ZipFile(next(tmp_path.glob("*.whl"))) as wheel:
        wheel.extractall(tmp_path / "installed")
    for name in ("agent", "attacks"):
        (tmp_path / f"{name}.py").write_text("raise SystemExit('a user file was imported')")
    done = launch(
        *MAIN_JOB, "--rounds", 300, "--out", "run", env=os.environ | {"PYTHONPATH": str(tmp_path / "installed")}
    )
    assert done.returncode == 0, done.stderr
    assert all(text in done.stderr for text in ("digits set, not on MNIST", "attackers", "λ = ", "test loss"))
    assert f"Run folder: {tmp_path / 'run'}" in done.stdout
    summary = json.loads((tmp_path / "run" / "summary.json").read_text())
    assert (summary["dataset"], summary["status"]) == ("digits", "finished")
    assert summary["test_accuracy"] > 0.8
    assert "dataset: digits" in (tmp_path / "run" / "experiment.yaml").read_text()


def test_a_script_needs_no_main_guard_and_hears_of_a_shadowed_package(tmp_path):
    settings = {"dataset": str(CASES / "blobs.npz"), "agents": 2, "rounds": 3, "quiet": True}
    (tmp_path / "study.py").write_text(
        f"import launcher\nprint(launcher.run(launcher.Experiment(**{settings})).status)"
    )
    script = {"args": [sys.executable, "study.py"], "capture_output": True, "text": True, "timeout": SECONDS}
    assert subprocess.run(**script).stdout.splitlines()[1:] == ["finished"]
    (tmp_path / "attacks.py").write_text("")
    assert "attacks.py hides byzmesh's own package" in subprocess.run(**script).stderr
