"""Tasks, losses, metrics and optimizers, and where their numbers go."""

import json
import math
from functools import partial
from pathlib import Path

import numpy as np
import pytest
import torch
import zoo
from harness import blobs, csv_rows, planned, plugin, run_three
from sklearn import metrics as scikit
from sklearn.datasets import load_diabetes
from torch import nn

import byzmesh
from byzmesh import BadInput

RNG = np.random.default_rng(0)
X = RNG.normal(size=(600, 4)).astype("f4")


@pytest.mark.parametrize(
    ("y", "task", "outputs"),
    [
        (X[:, 0] * 3, "regression", 1),
        (X[:, :2], "regression", 2),
        (X[:, :3] > 0, "multilabel", 3),
        (np.eye(3)[np.arange(600) % 3], "classification", 3),
        (np.arange(600) % 100, "classification", 100),
        (np.arange(600) % 30 + 500.0, "classification", 30),
        (np.where(X[:, 0] > 0, "yes", "no"), "classification", 2),
    ],
)
def test_the_task_is_derived_where_it_is_plain(y, task, outputs):
    plan = planned(dataset=(X, y))
    assert (plan.settings.task, plan.data.task.classes) == (task, outputs)


@pytest.mark.parametrize(
    ("y", "message"),
    [
        (RNG.integers(18, 90, 600), "72 different whole numbers from 18 to 89.*--task regression"),
        (RNG.poisson(np.exp(X[:, 0] + 1.5)), "--task regression or --task classification"),
        (RNG.integers(9, size=(600, 4)), "--task regression or --task language"),
        (np.r_[1.5, np.arange(599) % 3], "a few whole numbers, but also 1.5"),
        (RNG.dirichlet([1, 1, 1], 600), "probabilities of classes"),
        (np.r_[-100, np.arange(599) % 3], "label -100, which torch's losses leave out"),
        (np.r_[np.nan, X[1:, 0]], "sample 0 .* not finite"),
    ],
)
def test_where_it_is_not_the_user_is_asked(y, message):
    with pytest.raises(BadInput, match=message):
        planned(dataset=(X, y))


@pytest.mark.parametrize(("model", "least"), [("linear", 0.25), ("mlp", 0.35)])
def test_diabetes_asks_for_its_task_and_then_learns_with_the_defaults(model, least):
    data = load_diabetes(return_X_y=True)
    with pytest.raises(BadInput, match=r"214 different whole numbers.*--task regression"):
        planned(dataset=data)
    summary = run_three(dataset=data, task="regression", model=model, rounds=2000, eval_every=2000).summary
    assert summary["test_r2"] > least
    assert summary["gap"] == summary["test_loss"] - summary["train_loss"]
    assert not summary.keys() & {"test_accuracy", "label_shift"}


def test_built_in_metrics_equal_scikit_learns():
    big = np.concatenate([X, X + 0.1])
    parts = partial(np.split, indices_or_sections=[500])
    for y, names in (
        (big[:, 0] * 2 + big[:, 1] ** 2, ()),
        (np.digitize(big[:, 0] + big[:, 1] ** 2, [0, 2]), ("f1", "auc", "balanced-accuracy")),
        ((big[:, 0] + big[:, 1] ** 2 > 2).astype(int), ("f1", "auc")),
        ((big[:, :3] + big[:, 1:] ** 2 > 1).astype(int), ("auc",)),
    ):
        (x, x_test), (train, test) = parts(big), parts(y)
        results = run_three(dataset=(x, train, x_test, test), metric=names, rounds=10)
        for whose, model in (
            (results.summary, results.load_model()),
            (results.summary["agents"][1], results.load_model(1)),
        ):
            logits, guess = model(x_test).detach().double(), model.predict(x_test)
            if not names:
                wanted = {"mae": scikit.mean_absolute_error(test, guess), "r2": scikit.r2_score(test, guess)}
            elif y.ndim == 2:
                wanted = {
                    "f1": scikit.f1_score(test, guess, average="macro"),
                    "auc": scikit.roc_auc_score(test, logits),
                }
                wanted["accuracy"] = 1 - scikit.hamming_loss(test, guess)
            elif y.max() == 1:
                wanted = {"f1": scikit.f1_score(test, guess)}
                wanted["auc"] = scikit.roc_auc_score(test, logits.softmax(1)[:, 1])
            else:
                wanted = {"f1": scikit.f1_score(test, guess, average="macro")}
                wanted["auc"] = scikit.roc_auc_score(test, logits.softmax(1), multi_class="ovr")
                wanted["balanced_accuracy"] = scikit.balanced_accuracy_score(test, guess)
            assert {name: whose[f"test_{name}"] for name in wanted} == pytest.approx(wanted, abs=1e-5)


def test_a_users_metric_reaches_every_output(capsys):
    def worst(output, target):
        return (output - target).abs().max()

    x, y = np.concatenate([X, X]), np.r_[X[:, 0], X[:, 0] + X[:, 1]]
    metric = [worst, scikit.median_absolute_error, partial(scikit.mean_pinball_loss, alpha=0.9)]
    job = {"dataset": (x[:500], y[:500], x[500:], y[500:]), "metric": metric, "validation": 50}
    results = run_three(**job, quiet=False, no_report=False)
    guess = results.load_model().predict(x[500:])
    assert results.summary["test_worst"] == pytest.approx(abs(guess - y[500:]).max()), "not a mean over batches"
    assert results.summary["test_mean_pinball_loss"] == pytest.approx(
        scikit.mean_pinball_loss(y[500:], guess, alpha=0.9)
    )
    assert float(csv_rows(results.folder / "metrics.csv")[-1]["test_worst"]) == results.summary["test_worst"]
    assert {"train_worst", "local_test_worst", "validation_worst"} <= results.summary.keys()
    assert "test_worst" in csv_rows(results.folder / "agents.csv")[0]
    shown = capsys.readouterr()
    assert "own worst" in shown.err
    assert "test_worst" in shown.out
    assert "test_worst" in (results.folder / "report.html").read_text()


def sweep_file(tune):
    np.savez("d.npz", x=X, y=X[:, 0] * 2)
    metric = plugin("def mine(output, target):\n    return -(output - target).abs()")
    base = {"dataset": "d.npz", "agents": 4, "byz": 1, "p": 1, "rounds": 5, "metric": metric}
    grid = {"rule": ["median"], "attack": ["label-flip"]}
    Path("s.json").write_text(json.dumps({"base": base, "grid": grid, "tune": {"lr": [0.001, 0.1], **tune}}))
    return "s.json"


@pytest.mark.usefixtures("unpainted")
def test_a_sweep_tunes_by_a_users_metric_and_reports_it():
    for better, lr in (("higher", 0.1), ("lower", 0.001)):
        study = byzmesh.sweep(sweep_file({"by": "validation_mine", "better": better}), "out", jobs=1, quiet=True)
        (row,) = study.results
        assert row["tuned_lr"] == lr
        assert row["test_mine"] == pytest.approx(-row["test_mae"])
    assert "test mine" in Path("out/report.html").read_text()
    assert byzmesh.sweep(sweep_file({"by": "validation_r2"}), "out", quiet=True).results[0]["tuned_lr"] == 0.1


@pytest.mark.parametrize(
    ("by", "message"),
    [("validation_mine", "Add `better: higher`"), ("validation_accuracy", "Unknown metric to tune by")],
)
def test_tuning_by_a_metric_that_cannot_decide_is_refused(by, message):
    with pytest.raises(BadInput, match=message):
        byzmesh.sweep(sweep_file({"by": by}), "out", quiet=True)


def test_a_users_loss_keeps_the_generalization_error_only_if_it_is_a_mean_over_samples():
    job = {"partition": "dirichlet-mix", "samples": 40, "lr": 0.2, "rounds": 5}
    own, built_in = run_three(**job, loss=nn.CrossEntropyLoss()).summary, run_three(**job).summary
    assert own["generalization_error"] == pytest.approx(built_in["generalization_error"], abs=1e-5)
    weighted = run_three(**job, loss=nn.CrossEntropyLoss(torch.arange(1.0, 7))).summary
    assert weighted["gap"] is not None
    assert weighted["generalization_error"] is None


def test_a_loss_may_read_an_output_of_any_shape():
    def gaussian(output, target):
        return nn.functional.gaussian_nll_loss(output[:, 0], target, output[:, 1].exp())

    results = run_three(dataset=zoo.values, model=lambda shape: zoo.Net(shape, 2), loss=gaussian)
    assert results.summary["test_loss"] < results.metrics[0]["test_loss"]
    assert "test_mae" not in results.summary
    assert "does not suit r2 and mae" in " ".join(results.summary["warnings"])


def test_a_loss_with_class_weights_is_that_of_the_whole_set_whatever_its_order():
    y, weighted = (X[:, 0] + X[:, 1] ** 2 > 2).astype(int), nn.CrossEntropyLoss(torch.tensor([1.0, 5.0]))
    results = run_three(dataset=(X, y, X[order := np.argsort(y)], y[order]), loss=weighted, rounds=3)
    assert results.summary["test_loss"] == pytest.approx(weighted(results.load_model()(X), torch.tensor(y)).item())


def test_cooperation_gives_no_verdict_where_the_loss_allows_none():
    study = byzmesh.cooperation(blobs(agents=3, p=1, rounds=3, loss=nn.CrossEntropyLoss(torch.arange(1.0, 7))), jobs=1)
    assert {row["should_join"] for row in study.results} == {None}


@pytest.mark.parametrize("sigmoid", ["x.sigmoid().clamp(0.01, 0.99)", "x if self.training else x.sigmoid()"])
def test_probabilities_are_not_taken_for_logits(sigmoid):
    model = plugin(f"""
        class mine(torch.nn.Linear):
            def __init__(self):
                super().__init__(4, 1)

            def forward(self, x):
                x = super().forward(x)
                return {sigmoid}
    """)
    results = run_three(dataset=(X, y := (X[:, 0] > 0).astype(int)), model=model, lr=0.5)
    assert min(results.summary["test_accuracy"], (results.load_model().predict(X) == y).mean()) > 0.93


def test_a_function_that_differs_by_the_targets_shape_gets_the_datas_own_and_says_so():
    def recall(output, target):
        return ((output.sigmoid().squeeze() > 0.6) * target).sum() / target.sum() + (
            output[:, 0] * target.view(-1)
        ).mean()

    plan = planned(dataset=zoo.blobs(2), model=zoo.one_logit, metric=recall)
    assert plan.wiring.callings["recall"].target == "as stored"
    assert "gets targets of the shape (4,)" in " ".join(plan.warnings)


def test_an_optimizer_that_assigns_to_data_trains_a_built_in_model():
    assigning, plain = (run_three(optimizer=each, lr=0.2, l2=0, rounds=5) for each in (zoo.assigning, "sgd"))
    torch.testing.assert_close(assigning.state_dict(), plain.state_dict())


def loss(output, target):
    return output.sum()


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"loss": nn.CrossEntropyLoss(reduction="sum")}, "sums over the batch"),
        ({"loss": lambda output, target: (output.argmax(1) != target).float()}, "has no gradient"),
        ({"loss": lambda output, target: output.sum(0)}, r"returned the shape \(6,\).*each of the 4 samples"),
        ({"metric": lambda output, target: target.typo}, r"(?s)int64 target of the shape \(4,\).*typo"),
        ({"metric": loss}, "would share the column test_loss"),
        ({"metric": "r2"}, "r2 is for regression, not for classification"),
        ({"optimizer": lambda parameters, lr: None}, "must return an optimizer of torch.optim"),
        ({"optimizer": "adam", "momentum": 0.9}, "--momentum is that of sgd"),
        ({"optimizer": torch.optim.LBFGS, "l2": 0.1}, "has no weight_decay"),
        ({"dataset": "digits", "task": "regression"}, "digits is data for classification"),
        ({"model": zoo.one_logit, "loss": zoo.squeezing}, "one output for 6 classes. Give --task regression"),
        ({"task": "multilabel"}, "needs a row of 0 and 1"),
        ({"model": "gru"}, "--task language needs a text"),
        ({"dataset": zoo.text, "task": "language", "model": "mlp"}, "not for the task language"),
    ],
)
def test_what_has_no_meaning_is_refused_before_the_run(settings, message):
    with pytest.raises(BadInput, match=message):
        planned(**settings)


def test_an_algorithm_that_takes_no_step_refuses_an_optimizer():
    algorithm = plugin("def mine(agent):\n    agent.model = (yield {'model': agent.model}).aggregate('model')")
    with pytest.raises(BadInput, match="--optimizer would have no effect"):
        planned(algorithm=algorithm, optimizer="adam")


def test_the_closed_form_clips_as_autograd_does():
    job = {"clip_norm": 0.05, "rounds": 5}
    closed, other, free = run_three(**job), run_three(**job, loss=nn.functional.cross_entropy), run_three(rounds=5)
    torch.testing.assert_close(closed.state_dict(), other.state_dict())
    assert closed.summary["test_loss"] > free.summary["test_loss"] + 0.1


def test_a_logged_value_keeps_a_name_that_became_a_setting():
    rule = plugin("def mine(own, ctx):\n    ctx.log('loss', 2)\n    return own")
    assert run_three(rule=rule, rounds=2).metrics[-1]["loss"] == 2


def cycles(shifted):
    rows = (np.arange(9) + np.arange(60)[:, None]) % 7
    return rows[:, :-1], rows[:, 1:] if shifted else rows[:, :-1]


@pytest.mark.parametrize(("model", "shifted"), [(None, True), ("gru", False)])
def test_a_language_model_learns_the_next_token_and_sees_no_later_one(model, shifted):
    results = run_three(dataset=cycles(shifted), model=model, lr=0.01, rounds=30, batch_size=4)
    assert (results.settings["model"], results.settings["optimizer"]) == (model or "transformer", "adamw")
    assert results.summary["test_perplexity"] == pytest.approx(math.exp(results.summary["test_loss"]))
    assert results.metrics[0]["test_perplexity"] > 6 > 1.2 > results.summary["test_perplexity"]
    trained = results.load_model()
    assert trained.predict([[0, 1, 2], [4, 5, 6]]).tolist() == [3, 0]
    logits = trained([[0, 1, 2, 3], [0, 1, 5, 5]])
    torch.testing.assert_close(logits[0, :2], logits[1, :2])


@pytest.mark.parametrize(("optimizer", "noted"), [("adam", True), ("sgd", False)])
def test_a_regression_that_has_learned_nothing_says_so(optimizer, noted):
    x = np.random.default_rng(0).normal(size=(200, 2))
    data = {"name": (x, 4e5 + 1e5 * x[:, 0]), "normalize": False}
    summary = run_three(dataset=data, partition="iid", optimizer=optimizer).summary
    assert (summary["test_r2"] < 0) == any("worse than the targets' mean" in note for note in summary["notes"]) == noted
