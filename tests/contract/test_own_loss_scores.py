"""Under a user's loss, a run's figures are those of the whole set, and of the targets that the loss counts."""

from types import SimpleNamespace

import numpy as np
import pytest
import torch
from harness import planned, run_three
from sklearn.metrics import roc_auc_score
from torch import nn
from torch.nn import functional as F

RNG = np.random.default_rng(0)
X = RNG.normal(size=(600, 4)).astype("f4")
SORTED = np.sort((X[:, 0] > 1).astype(int))
WEIGHTS = torch.tensor([1.0, 5.0])


class Body(nn.Linear):
    def __init__(self):
        super().__init__(4, 2)


class AsDict(Body):
    def forward(self, x):
        return {"logits": super().forward(x), "state": x[None].repeat(3, 1, 1), "penalty": self.weight.square().sum()}


class AsObject(Body):
    def forward(self, x):
        return SimpleNamespace(logits=super().forward(x), flat=x.flatten(), nothing=None)


class WithADistribution(Body):
    def forward(self, x):
        return super().forward(x), torch.distributions.Normal(x, 1)


def on_a_distribution(output, target):
    return F.cross_entropy(output[0], target, WEIGHTS) + output[1].mean.std()


def on_a_dict(output, target):
    return F.cross_entropy(output["logits"], target, WEIGHTS) + output["state"][1].std() + output["penalty"]


def on_an_object(output, target):
    return F.cross_entropy(output.logits, target, WEIGHTS) + output.flat.view(len(target), 4).max()


@pytest.mark.parametrize(
    ("model", "loss"), [(AsDict, on_a_dict), (AsObject, on_an_object), (WithADistribution, on_a_distribution)]
)
def test_a_loss_on_several_outputs_is_that_of_the_whole_set(model, loss):
    results = run_three(dataset=(X, SORTED, X, SORTED), model=model, loss=loss, rounds=2)
    whole = loss(results.load_model().module(torch.tensor(X)), torch.tensor(SORTED))
    assert results.summary["test_loss"] == pytest.approx(whole.item(), rel=1e-5)


@pytest.mark.parametrize("kept", [2**27, 1])
def test_a_large_set_is_dealt_into_parts_that_keep_each_sample_whole(monkeypatch, kept):
    monkeypatch.setattr("byzmesh.runlog.evaluation.scoring.MOST_KEPT", kept)
    monkeypatch.setattr("byzmesh.runlog.evaluation.scoring.MOST_AT_ONCE", 200)
    results = run_three(dataset=(X, SORTED, X, SORTED), model=AsObject, loss=on_an_object, rounds=2)
    module, x, y = results.load_model().module, torch.tensor(X), torch.tensor(SORTED)
    parts = [on_an_object(module(x[first::3]), y[first::3]).item() for first in range(3)]
    assert results.summary["test_loss"] == pytest.approx(np.mean(parts), rel=1e-5)


def test_a_metric_on_several_outputs_gets_the_whole_set():
    def area(output, target):
        return roc_auc_score(target, output["logits"][:, 1].detach()) if target.max() > target.min() else 0

    results = run_three(dataset=(X, SORTED, X, SORTED), model=AsDict, metric=area, rounds=2)
    assert results.summary["test_area"] == pytest.approx(roc_auc_score(SORTED, results.load_model()(X)[:, 1].detach()))


def sentences(pad, left=False):
    tokens = (RNG.integers(8, size=(600, 1)) + np.arange(9) + (RNG.random((600, 9)) < 0.2)) % 8 + 1
    is_padding = np.arange(9) >= np.sort(RNG.integers(3, 10, 600))[:, None]
    tokens[is_padding[:, ::-1] if left else is_padding] = pad
    return tokens[::2, :-1], tokens[::2, 1:], tokens[1::2, :-1], tokens[1::2, 1:]


def by_index(output, target):
    return F.cross_entropy(output.transpose(1, 2), target, ignore_index=9)


def by_mask(output, target):
    return F.cross_entropy(output.transpose(1, 2), target, reduction="none")[target != 0].mean()


def with_z_loss(output, target):
    return by_index(output, target) + 0.01 * output.logsumexp(dim=-1).square().mean()


def by_position(output, target):
    return F.cross_entropy(output.transpose(1, 2), target, ignore_index=0, reduction="none")


@pytest.mark.parametrize(
    ("loss", "pad", "left"),
    [(by_index, 9, False), (with_z_loss, 9, False), (by_mask, 0, True), (by_position, 0, False)],
)
def test_metrics_leave_out_the_padding_that_the_loss_ignores(loss, pad, left):
    *_, x, y = data = sentences(pad, left)
    results = run_three(dataset=data, model=lambda: nn.Embedding(10, 10), loss=loss, lr=0.1, rounds=5)
    logits, y = results.load_model()(x).detach(), torch.tensor(y)
    counted, right = logits[y != pad], y[y != pad]
    wanted = [
        loss(logits, y).mean(),
        F.cross_entropy(counted, right).exp(),
        (counted.argmax(1) == right).double().mean(),
    ]
    found = [results.summary[f"test_{name}"] for name in ("loss", "perplexity", "accuracy")]
    assert found == pytest.approx(list(map(float, wanted)), rel=1e-5)


def test_metrics_are_left_out_where_the_loss_ignores_targets_by_their_place():
    def last(output, target):
        return F.cross_entropy(output[:, 3], target[:, 3])

    plan = planned(dataset=sentences(0), model=lambda: nn.Embedding(10, 10), loss=last)
    assert (plan.metrics, "not by their value" in plan.warnings[0]) == ({}, True)


def test_metrics_leave_out_a_class_that_the_loss_ignores():
    y = X[:, :3].argmax(axis=1)
    results = run_three(dataset=(X, y, X, y), loss=nn.CrossEntropyLoss(ignore_index=0), metric="auc", rounds=5)
    assert results.summary["test_accuracy"] == pytest.approx((results.load_model().predict(X) == y)[y != 0].mean())


def test_metrics_leave_out_values_that_the_loss_ignores():
    def masked(output, target):
        return (output - target)[target != -9].square().mean()

    y = np.where(X[:, 2:] > 1, -9, X[:, :2])
    results = run_three(dataset=(X, y, X, y), loss=masked, rounds=5)
    assert results.summary["test_mae"] == pytest.approx(abs(results.load_model().predict(X) - y)[y != -9].mean())
    assert "test_r2" not in results.summary


def hardest_half(output, target):
    return F.cross_entropy(output, target, reduction="none").topk(len(target) // 2).values.mean()


@pytest.mark.parametrize("loss", [nn.MultiMarginLoss(), nn.CrossEntropyLoss(label_smoothing=0.1), hardest_half])
def test_a_loss_that_has_no_gradient_only_for_some_outputs_ignores_no_class(loss):
    plan = planned(dataset=(X, X[:, :3].argmax(axis=1)), loss=loss)
    assert (plan.wiring.ignored, list(plan.metrics), plan.warnings) == ([], ["accuracy"], [])


@pytest.mark.parametrize(
    ("loss", "metrics"),
    [
        (nn.HuberLoss(), ["r2", "mae"]),
        (lambda output, target: torch.maximum(0.9 * (target - output), 0.1 * (output - target)).mean(), ["r2", "mae"]),
        (nn.PoissonNLLLoss(), []),
        (nn.BCEWithLogitsLoss(), []),
    ],
)
def test_r2_is_for_outputs_that_stand_for_the_targets(loss, metrics):
    y = (X[:, :1] > 0).astype("f4")
    assert list(planned(dataset=(X, y), task="regression", loss=loss).metrics) == metrics
