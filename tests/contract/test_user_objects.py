"""A user's optimizer, scheduler, model and loss, through their own methods."""

import json
from copy import deepcopy
from pathlib import Path
from types import SimpleNamespace

import numpy as np
import pytest
import torch
import zoo
import zoo_objects
from harness import blobs, final_models, planned, replayed, run_three
from torch import nn
from torch.nn import functional as F

from byzmesh import BadInput
from byzmesh.core import Logbook
from byzmesh.core.files import checksum
from byzmesh.data.dataset import Samples
from byzmesh.learning.module_learner import ModuleLearner
from launcher.planning.draft import draw_plan

X, Y, X_TEST, Y_TEST = BLOBS = zoo.blobs()


def learner_of(**settings):
    return ModuleLearner(planned(dataset=BLOBS, **settings).training, Samples(X, Y), 0, 0, 9, Logbook())


def test_a_diverged_model_leaves_no_trace_in_what_is_evaluated_after_it():
    flat, x = learner_of(model=zoo_objects.Folding).flat, torch.tensor(X)
    sound, outputs = torch.linspace(-1, 1, len(flat.vector)), []
    for vector in (sound, sound * float("nan"), sound * 1e30, sound):
        with flat.evaluating({"model": vector}):
            outputs.append(flat.output(x))
    assert outputs[0].isfinite().all() and outputs[-1].equal(outputs[0])


def test_a_cache_that_no_reader_can_clear_is_refused():
    class Hidden(nn.Linear):
        def __init__(self):
            super().__init__(5, 3)
            self.cache = SimpleNamespace()

        def forward(self, x):
            return F.linear(x, self.weight if self.training else vars(self.cache).setdefault("it", self.weight + 0))

    with pytest.raises(BadInput, match="keeps a state outside"):
        planned(dataset=BLOBS, model=Hidden)


def test_gradients_that_eval_would_fold_away_are_not_measured():
    summary = run_three(dataset=BLOBS, model=zoo_objects.Folding, rounds=2, diagnostics=True, eval_samples=2).summary
    assert (summary["status"], summary["diagnostics"]["sigma2"]) == ("finished", None)


def test_no_attacker_moves_the_statistics_of_a_layer_that_stays_in_eval():
    job = {"agents": 4, "byz": 1, "attack": "gaussian", "rule": "mean", "rounds": 2}
    results = run_three(dataset=BLOBS, model=zoo_objects.held, **job)
    assert results.state_dict()["0.1.running_var"].equal(torch.ones(6))
    assert {len(model) for model in final_models(results).values()} == {3 * 6 + 3}


def test_a_pretrained_part_with_something_to_train_trains_wholly():
    def model():
        pretrained = nn.Sequential(nn.Sequential(nn.Linear(5, 4), nn.Dropout()), nn.Dropout()).eval()
        return nn.Sequential(*pretrained, nn.Linear(4, 4).requires_grad_(False).eval(), nn.Linear(4, 3))

    modes = [layer.training for layer in learner_of(model=model).flat.module.modules()]
    assert modes == [True, True, True, True, True, False, True]


class Staged(nn.Sequential):
    """A frozen adapter that train() folds in, and a factor in the extra state."""

    def __init__(self):
        super().__init__(zoo_objects.Folding([5], 4).requires_grad_(False), nn.Linear(4, 3))
        self.factor = 1.0

    def train(self, mode=True):
        self.training, _, _ = mode, self[0].eval(), self[1].train(mode)
        return self

    def get_extra_state(self):
        return {"factor": self.factor}

    def set_extra_state(self, state):
        self.factor = state["factor"]

    def forward(self, x):
        return self.factor * super().forward(x)


def test_a_starting_model_is_loaded_whole_and_before_train_is_called():
    model = Staged()
    model.factor, model[0].up.data = 3.0, torch.ones(4, 2)
    torch.save(model.state_dict(), "start.pt")
    results = run_three(dataset=BLOBS, model=Staged, init=Path("start.pt"), rounds=1, lr=1e-9)
    wanted = F.cross_entropy(model.eval()(torch.tensor(X_TEST)), torch.tensor(Y_TEST)).item()
    assert [row["test_loss"] for row in results.metrics] == pytest.approx([wanted] * 2, rel=1e-5)
    starts = [draw_plan(blobs(dataset=BLOBS, model=Staged, init=Path("start.pt")), None).start for _ in range(2)]
    assert checksum(starts[0]) == checksum(starts[1]), "a study knows its starting model by this"


def test_a_norm_in_eval_that_train_switches_back_is_named():
    plan = planned(dataset=BLOBS, model=lambda: nn.Sequential(nn.Linear(5, 3), nn.BatchNorm1d(3).eval()))
    assert "The layer 1 is in eval(), but has parameters to train" in plan.warnings[0]


@pytest.mark.parametrize(
    "more", [{"diagnostics": True, "eval_samples": 3}, {"duration": "9ms", "compute": "time=1ms"}], ids=str
)
def test_an_optimizers_eval_leaves_the_training_as_it_was(more):
    job = {"dataset": BLOBS, "optimizer": zoo_objects.averaging, "lr": 0.1, "rounds": 5}
    seldom, often = run_three(**job, eval_every=5), run_three(**job, eval_every=1, **more)
    assert seldom.summary["model_sha256"] == replayed(often.folder).summary["model_sha256"]


def halving(parameters, lr):
    optimizer = torch.optim.SGD(parameters, lr)
    return optimizer, torch.optim.lr_scheduler.StepLR(optimizer, 1, 0.5)


def test_a_scheduler_is_stepped_once_in_a_round_however_many_steps_that_has():
    learner = learner_of(optimizer=halving, lr=1, local_steps=3)
    sizes = []
    for k in (1, 2, 2, 5):  # an agent may miss rounds, and an algorithm may step twice
        learner.step(k)
        sizes.append(learner.step_size(k))
    assert sizes == [2**-1, 2**-2, 2**-2, 2**-5]
    assert "--schedule cosine has no effect" in planned(optimizer=halving, schedule="cosine").warnings[0]


@pytest.mark.parametrize(("schedule", "factor"), [("constant", 1), ("inverse:decay=1", 1 / 3)])
def test_an_optimizer_keeps_the_rates_that_it_sets(schedule, factor):
    class Adapting(torch.optim.SGD):
        def step(self):
            super().step()
            self.param_groups[0]["lr"] /= 2

    learner = learner_of(optimizer=lambda parameters, lr: Adapting(parameters, lr), lr=1, schedule=schedule)
    for k in range(3):
        learner.step(k)
    assert learner.stepper.optimizer.param_groups[0]["lr"] == pytest.approx(factor / 8)


def test_an_optimizer_gets_a_closure_only_if_that_matters():
    class Twice(zoo_objects.Sharpness):
        """SAM as it is also written: the closure gives both gradients. Without one, it is plain SGD."""

        def step(self, closure=None):
            if not closure:
                return torch.optim.SGD.step(self)
            self.zero_grad()
            closure()
            return super().step(closure)

    optimizers = (lambda parameters, lr: Twice(parameters, lr)), zoo_objects.sam, zoo.rmsprop
    twice, usual, plain = (run_three(dataset=BLOBS, optimizer=each, lr=0.1, rounds=3) for each in optimizers)
    assert twice.summary["model_sha256"] == usual.summary["model_sha256"]
    assert "steps otherwise with a closure than without" in twice.summary["warnings"][0]
    assert usual.summary["warnings"] == []
    assert not json.loads((plain.folder / "plan.json").read_text())["wiring"]["closure"]


@pytest.mark.parametrize(
    "optimizer",
    [
        "sgd",
        lambda model, rate: torch.optim.SGD([{"params": model.parameters(), "lr": rate}], lr=0),
        lambda model, loss, lr: halving([*model.parameters(), *loss.parameters()], lr),
    ],
)
def test_a_loss_is_trained_with_a_built_in_model_and_starts_as_it_was_made(optimizer):
    job = {"dataset": BLOBS, "loss": zoo_objects.Tempered, "optimizer": optimizer, "l2": 0}
    still, trained = (run_three(**job, lr=lr, rounds=3) for lr in (1e-9, 0.5))
    assert (
        torch.load(still.folder / "loss.pt")["temperature"]
        == 1
        != torch.load(trained.folder / "loss.pt")["temperature"]
    )
    assert list(trained.state_dict()) == ["weight", "bias"] and still.state_dict()["weight"].std() > 0.01
    again = run_three(**job, lr=0.5, rounds=1, init=trained.folder / "model.pt")
    assert again.metrics[0]["test_loss"] == trained.summary["test_loss"]


SCALE = nn.Parameter(torch.ones(1))


def with_an_adapter(model, lr):
    model.head = nn.Linear(8, 3)
    return torch.optim.SGD(model.parameters(), lr)


def on_a_plateau(parameters, lr):
    return (optimizer := torch.optim.SGD(parameters, lr)), torch.optim.lr_scheduler.ReduceLROnPlateau(optimizer)


class SparseWeights(nn.Module):
    def __init__(self):
        super().__init__()
        self.weight = nn.Parameter(torch.eye(3, 5).to_sparse())


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"loss": lambda output, target: F.cross_entropy(output * SCALE, target)}, "parameter.*nothing would train"),
        ({"metric": zoo_objects.Tempered}, "metric Tempered has parameters"),
        ({"optimizer": on_a_plateau}, "ReduceLROnPlateau, whose step.. needs its argument metrics"),
        ({"optimizer": lambda parameters, lr: [torch.optim.SGD(parameters, lr)] * 2}, r"or \(optimizer, scheduler\)"),
        ({"optimizer": lambda parameters, lr, beta: None}, "Give beta a default"),
        ({"optimizer": with_an_adapter, "model": zoo.Net}, "adds or unfreezes parameters|replaces or reshapes"),
        (
            {"optimizer": lambda model, lr: halving(model.parameters(), lr), "loss": zoo_objects.Tempered},
            "lacks the parameters of the loss",
        ),
        ({"optimizer": lambda model, lr: torch.optim.SGD(deepcopy(model).parameters(), lr)}, "holds no parameter"),
        ({"model": SparseWeights}, "trains the sparse tensor weight"),
    ],
)
def test_what_would_train_wrongly_is_refused_by_its_cause(settings, message):
    with pytest.raises(BadInput, match=message):
        planned(dataset=BLOBS, **settings)


def test_a_sparse_buffer_comes_from_the_starting_model():
    state = zoo_objects.Sparse([5], 3).state_dict()
    torch.save(state | {"graph": (graph := 3 * torch.eye(5).to_sparse())}, "start.pt")
    results = run_three(dataset=BLOBS, model=zoo_objects.Sparse, init=Path("start.pt"), rounds=1)
    assert results.state_dict()["graph"].to_dense().equal(graph.to_dense())


def images(targets):
    return np.random.default_rng(0).normal(size=(40, 1, 8, 8)).astype("f4"), targets


@pytest.mark.parametrize(
    ("targets", "message"),
    [
        (np.linspace(0, 1, 80).reshape(40, 2), "may be places or angles"),
        (np.linspace(0, 1, 40), "may be places or angles"),
        (np.linspace(0, 1, 40 * 64).reshape(40, 1, 8, 8), "may be places or angles"),
        (np.arange(40 * 64).reshape(40, 64) % 3 // 2, "each pixel has one"),
    ],
)
def test_augment_is_refused_where_it_would_leave_the_targets_behind(targets, message):
    with pytest.raises(BadInput, match=message):
        planned(dataset=images(targets), augment=True)
