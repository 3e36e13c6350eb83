"""Small inputs that version 0.2.0 trained or scored wrongly, with the values that a plain loop gives."""

import runpy
from pathlib import Path

import pytest
import torch
from harness import CASES, run_blobs
from torch.nn import functional as F

import byzmesh
from byzmesh import BadInput
from byzmesh.runlog.records import RunFolder

pytestmark = pytest.mark.parametrize("transport", ["inproc", "zmq"])
JOB = {"agents": 3, "topology": "complete", "partition": "iid", "rounds": 60, "schedule": "constant", "l2": 0}
FULL = {"lr": 0.3, "batch_size": "full"}


def code(name):
    return runpy.run_path(str(CASES / "faults" / f"{name}.py"))


def run(name, transport, **settings):
    file, held = CASES / "faults" / f"{name}.py", code(name)
    own = {kind: f"{file}:{kind}" for kind in ("model", "loss", "metric", "optimizer") if kind in held}
    return run_blobs(
        **JOB | {"dataset": f"{file}:data", "lr": None, "eval_every": 60} | own | settings, transport=transport
    )


def start_of(name):
    """The losses hang on the starting weights, so the plain loop and the run get the same ones."""
    with torch.random.fork_rng([]):
        torch.manual_seed(0)
        torch.save(code(name)["model"]().state_dict(), "start.pt")
    return Path("start.pt")


def plain_loss(name, results):
    """That of three agents that step on their whole shards, and average."""
    held, shards = code(name), RunFolder(results.folder).read_shards()
    x, y, x_test, y_test = map(torch.tensor, held["data"]())
    models = [held["model"]() for _ in shards]
    for model in models:
        model.load_state_dict(torch.load("start.pt"))
    optimizers = [held.get("optimizer", torch.optim.SGD)(model.parameters(), FULL["lr"]) for model in models]

    def average():
        for each in zip(*(model.parameters() for model in models), strict=True):
            mean = torch.stack(each).mean(dim=0).detach()
            for parameter in each:
                parameter.data.copy_(mean)

    for _ in range(JOB["rounds"]):
        for model, optimizer, rows in zip(models, optimizers, shards, strict=True):
            optimizer.zero_grad()
            F.cross_entropy(model(x[rows]), y[rows]).backward()
            optimizer.step()
        average()
    for optimizer in optimizers:
        getattr(optimizer, "eval", lambda: None)()
    average()
    return F.cross_entropy(models[0].eval()(x_test), y_test).item()


def test_a_model_that_folds_weights_in_eval_is_scored_as_its_saved_state_is(transport):
    results = run("eval_state", transport, optimizer="adam", lr=0.03, eval_every=30)
    *_, x, y = code("eval_state")["data"]()
    (saved := code("eval_state")["model"]()).load_state_dict(results.state_dict())
    accuracies = [
        (each == y).mean()
        for each in (results.load_model().predict(x), saved.eval()(torch.tensor(x)).argmax(1).numpy())
    ]
    assert [results.summary["test_accuracy"], *accuracies] == pytest.approx([0.924] * 3, abs=0.001)


@pytest.mark.parametrize(
    ("name", "about"), [("optimizer_methods", 0.59), ("optimizer_eval", 1.68), ("frozen_mode", 1.76)]
)
def test_objects_are_used_through_their_own_methods(name, about, transport):
    results = run(name, transport, **FULL, init=start_of(name))
    assert results.summary["test_loss"] == pytest.approx(plain_loss(name, results), abs=1e-3)
    assert results.summary["test_loss"] == pytest.approx(about, abs=0.1)


def test_the_optimizer_is_made_after_the_starting_model_is_loaded(transport):
    first = run("init_after_optimizer", "inproc", optimizer="adam", lr=0.03)
    job = {"lr": 0.01, "rounds": 5, "batch_size": "full", "init": first.folder / "model.pt"}
    assert run("init_after_optimizer", transport, **job).summary["test_loss"] == pytest.approx(0.173, abs=0.001)


def test_a_run_whose_state_no_checkpoint_holds_goes_on_without_and_is_not_resumed(transport):
    results = run("resume_state", transport, lr=0.01, rounds=30)
    assert (results.status, results.settings["checkpoint_every"]) == ("finished", 0)
    assert "no checkpoints" in results.summary["warnings"][0]
    assert not list(results.folder.glob("agents/*/checkpoints/*"))
    with pytest.raises(BadInput, match=r"cannot be resumed.*optimizer\.inner\.state"):
        byzmesh.resume(results.folder, 60, quiet=True)
    again = byzmesh.resume(results.folder, 60, rewind=True, quiet=True, no_report=True)
    assert again.summary["model_sha256"] == run("resume_state", "inproc", lr=0.01).summary["model_sha256"]


@pytest.mark.parametrize(
    ("name", "settings", "wanted", "within"),
    [
        ("class_numbers", {}, {"test_accuracy": 1.0}, 0),
        ("padding", {"optimizer": "adam", "lr": 0.03}, {"test_perplexity": 1.40, "test_accuracy": 1.0}, 0.005),
        ("batched_loss", {"lr": 0.3}, {"test_loss": 0.388}, 0.001),
        ("sparse_graph", {"lr": 0.5}, {"test_accuracy": 0.93}, 0.02),
    ],
)
def test_the_figures_are_right(name, settings, wanted, within, transport):
    summary = run(name, transport, **settings).summary
    assert {key: summary[key] for key in wanted} == pytest.approx(wanted, abs=within)


def test_a_mask_moves_with_its_image_and_its_logits_get_no_r2(transport):
    summary = run("augment_targets", transport, task="regression", optimizer="adam", lr=0.1, augment=True).summary
    assert summary["test_metric"] == pytest.approx(0.92, abs=0.005)
    assert (summary["notes"], "test_r2" in summary) == ([], False)


def test_unix_times_are_not_rounded_first(transport):
    job = {"dataset": f"{CASES}/faults/unix_times.csv:normalize=true", "rounds": 300, "lr": None, "eval_every": 300}
    assert run_blobs(**JOB | job, transport=transport).summary["test_accuracy"] > 0.95
