"""Tables are learned with no option but the label and the task, and results are in the user's units."""

import json
import shutil
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
import torch
from harness import CASES, blobs, extended, run_three
from reading import write
from sklearn import datasets
from sklearn.linear_model import LinearRegression, LogisticRegression

import byzmesh
from byzmesh.core import BadInput
from byzmesh.data.dataset import Task
from byzmesh.data.units import Units
from byzmesh.learning.tampering import Tampering
from launcher.planning.draft import draw_plan

RNG = np.random.default_rng(0)
X = RNG.normal(size=(100, 2)).round(3)
Y = (X @ [3, -1] + RNG.normal(0, 0.3, 100)).round(3)
SHORT = {"task": "regression", "init": 0, "l2": 0, "lr": 0.1, "rounds": 20, "eval_every": 20, "partition": "iid"}
METRIC = "def largest(output, target):\n    return (target.max() - {shift}) + 0 * target.log().sum()\n"


def table(y=Y, x=X, name="d.csv"):
    pd.DataFrame(x, columns=["a", "b"]).assign(label=y).to_csv(name, index=False)
    return f"{name}:test={name}"


@pytest.mark.parametrize("name", ["wine", "breast_cancer", "diabetes"])
def test_the_tables_of_scikit_learn_come_near_its_own_linear_model(name):
    is_regression = name == "diabetes"
    frame = getattr(datasets, f"load_{name}")(as_frame=True).frame
    settings = {"task": "regression" if is_regression else "classification", "transport": "inproc", "rounds": 200}
    experiment = byzmesh.Experiment(dataset="d.csv:label=target", quiet=True, no_report=True, **settings)
    frame.to_csv("d.csv", index=False)
    data = draw_plan(experiment, None).dataset
    model = LinearRegression() if is_regression else LogisticRegression()
    theirs = model.fit(data.train.x, data.train.y).score(data.test.x, data.test.y)
    frame.iloc[:, 0] *= 1e4
    frame.iloc[:, 1] += 1e9
    frame["target"] += 10**9 * is_regression
    frame.to_csv("d.csv", index=False)
    summary = byzmesh.run(experiment).summary
    assert summary["test_r2" if is_regression else "test_accuracy"] > theirs - 0.03
    assert summary["warnings"] == []


def test_unix_times_are_not_rounded_first():
    results = run_three(
        dataset=CASES / "faults/unix_times.csv", lr=1, l2=0, init=0, schedule="constant", rounds=300, partition="iid"
    )
    assert results.summary["test_accuracy"] > 0.95


@pytest.mark.parametrize(("model", "init"), [("linear", 0), ("mlp", 1)])
def test_results_are_in_the_units_of_the_targets(model, init):
    settings = SHORT | {"model": model, "init": init}
    plain = run_three(dataset=table(), **settings)
    y = Y * 1e2 + 1e9
    moved = run_three(dataset=table(y), metric=write("largest.py", METRIC.format(shift=1e9)), **settings)
    for key, factor in (("test_loss", 1e4), ("train_loss", 1e4), ("test_mae", 1e2), ("local_test_r2", 1)):
        assert moved.summary[key] == pytest.approx(plain.summary[key] * factor, rel=1e-4)
    assert moved.summary["test_largest"] == pytest.approx(Y.max() * 1e2, rel=1e-6)
    predicted = moved.load_model().predict(X)
    assert np.square(predicted - y).mean() == pytest.approx(moved.summary["test_loss"], rel=1e-4)
    assert moved.load_model(1).predict(X) - 1e9 == pytest.approx(plain.load_model(1).predict(X) * 1e2, abs=0.01)
    shutil.rmtree(moved.folder / "agents/process-0-0/snapshots")
    assert moved.load_model().predict(X) == pytest.approx(predicted, abs=1e-6, rel=0)


@pytest.mark.parametrize("shift", [20, 1e9])
def test_the_saved_model_predicts_without_byzmesh(shift):
    results = run_three(dataset=table(Y + shift), **SHORT)
    state, facts = torch.load(results.folder / "model.pt"), json.loads((results.folder / "model.json").read_text())
    x = torch.tensor((X - facts["columns"]["means"]) / facts["columns"]["deviations"]).float()
    predicted = (x @ state["weight"].T + state["bias"]).numpy().ravel()
    assert np.square(predicted - Y - shift).mean() == pytest.approx(results.summary["test_loss"], rel=1e-4)


@pytest.mark.parametrize(
    ("model", "first", "shift"),
    [("linear", "", 1e9), ("mlp", "", 0), ("linear", ",normalize=false", 0), ("linear", ",mean=1,std=2", 0)],
)
def test_a_start_from_a_file_predicts_what_it_did_under_other_statistics(model, first, shift):
    settings = SHORT | {"model": model, "init": 1}
    before = run_three(dataset=table(Y + shift) + first, **settings)
    table(Y[X[:, 0] > 0] + shift, X[X[:, 0] > 0], "part.csv")
    after = run_three(dataset="part.csv:test=d.csv", **settings | {"init": before.folder / "model.pt", "rounds": 1})
    assert after.metrics[0]["test_loss"] == pytest.approx(before.summary["test_loss"], rel=1e-4)
    assert after.summary["warnings"] == []


def test_a_model_of_the_user_that_was_trained_on_raw_numbers_is_not_given_standardized_ones():
    settings = SHORT | {"model": write("net.py", "import torch\ndef net():\n    return torch.nn.Linear(2, 1)\n")}
    before = run_three(dataset=table() + ",normalize=false", **settings)
    with pytest.raises(BadInput, match="trained with normalize=false"):
        draw_plan(blobs(dataset=table(), **settings | {"init": before.folder / "model.pt"}), None)


LAZY = """
import numpy as np, torch

class lazy(torch.utils.data.Dataset):
    def __len__(self):
        return 60

    def __getitem__(self, row):
        return torch.tensor([row / 30 - 1]) + 0.01 * torch.randn(1), np.float64(1e9 + row)
"""


def test_the_targets_of_a_lazy_data_set_and_its_resumed_run():
    results = extended(run_three(dataset=write("lazy.py", LAZY), **SHORT), 60)
    assert (results.summary["test_r2"] > 0.99, 0.1 < results.summary["test_mae"] < 1.5) == (True, True)


def test_arrays_with_options_predict_from_raw_rows_and_resume():
    frame = pd.DataFrame(X + 1e9, columns=["a", "A"])
    for x, rows in ((X + 1e9, X + 1e9), (frame, frame[["A", "a"]])):
        results = extended(run_three(dataset={"name": (x, Y), "normalize": True}, **SHORT), 40)
        assert results.load_model().predict(rows) == pytest.approx(Y, abs=1.2)
    again = byzmesh.Experiment.from_file(Path(results.folder, "experiment.yaml"))
    assert again.dataset.endswith(".pkl:normalize=True")


def test_an_attack_changes_targets_in_their_own_units():
    units, y = Units([1e9], [2.0]), np.array([0.5, -1], np.float32)
    task = Task([2], 1, 1, 0, "regression", units=units)
    assert Tampering(lambda y, classes: y + 1).batch(X[:2], y, task, 0)[1].tolist() == [1, -0.5]
