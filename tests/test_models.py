import sys

import numpy as np
import psutil
import pytest
import torch
from harness import ENDLESS, blobs, flags, run_blobs, sha

import launcher
from attacks.registry import ATTACKS
from byzmesh.core.files import read_arrays
from byzmesh.core.plugins.choosing import choose
from byzmesh.data.dataset import Task
from byzmesh.learning.batches import crop_and_flip
from byzmesh.learning.flat import FlatModel
from byzmesh.learning.learner import Learner
from byzmesh.learning.models.registry import MODELS
from byzmesh.rules.context import RuleContext
from byzmesh.rules.registry import RULES
from launcher.engines.configs import ConfigBuilder
from launcher.planning.draft import draw_plan
from launcher.planning.resources import model_size

CIFAR = Task([3, 32, 32], 10, 1, 0)


@pytest.fixture
def pictures(tmp_path):
    """Small colour images, channels last, whose class is the brightest channel."""
    rng, y = np.random.default_rng(0), np.arange(150) % 3
    x = (rng.integers(150, size=(150, 8, 8, 3)) + 100 * np.eye(3)[y][:, None, None]).astype(np.uint8)
    np.savez(tmp_path / "pictures.npz", x_train=x[:120], y_train=y[:120], x_test=x[120:], y_test=y[120:])
    return {"dataset": "pictures.npz", "model": "cnn:norm=batch", "agents": 6, "p": 1, "partition": "iid", "lr": 0.05}


@pytest.mark.parametrize("text", [*MODELS.functions, "resnet18:norm=group", "cnn:norm=batch", "mlp:hidden=7"])
@pytest.mark.parametrize("task", [CIFAR, Task([1, 28, 30], 7, 1, 0)])
def test_a_model_is_as_large_as_it_says(text, task):
    flat = FlatModel(choice := choose(MODELS, text), task, 0)
    size = model_size(choice, task)
    assert (len(flat.vector), flat.parameters) == (size.entries, size.entries - size.statistics)
    assert flat.module(torch.zeros(2, *task.shape)).shape == (2, task.classes)


@pytest.mark.parametrize(("norm", "statistics"), [("batch", 9600), ("group", 0)])
def test_resnet18_is_the_32_pixel_variant(norm, statistics):
    flat = FlatModel(choose(MODELS, f"resnet18:norm={norm}"), CIFAR, 0)
    assert (flat.parameters, len(flat.vector) - flat.parameters) == (11_173_962, statistics)


def test_neural_models_have_their_own_defaults():
    settings = draw_plan(blobs(model="mlp:hidden=20000", lr=None), None).plan.settings
    assert (settings["lr"], settings["l2"], settings["keep_snapshots"]) == (0.015, 5e-4, 1)


def test_momentum_and_local_steps_equal_torch_sgd():
    settings = {"model": "mlp", "momentum": 0.9, "local_steps": 3, "batch_size": "full", "schedule": "constant"}
    draft = draw_plan(blobs(l2=0.1, **settings), None)
    shard = draft.dataset.train[draft.shards[0]]
    learner, module = Learner(ConfigBuilder(draft.plan, 0).config(0), shard), MODELS.function("mlp")([8], 6)
    module.load_state_dict(learner.flat.module.state_dict())
    optimizer = torch.optim.SGD(module.parameters(), lr=0.2 * (1 - 0.9), momentum=0.9, weight_decay=0.1)
    for _ in range(6):
        optimizer.zero_grad()
        torch.nn.functional.cross_entropy(module(torch.tensor(shard.x)), torch.tensor(shard.y)).backward()
        optimizer.step()
    learner.step(0)
    learner.step(1)
    assert torch.allclose(learner.model, torch.nn.utils.parameters_to_vector(module.parameters()), atol=1e-6)


def test_crop_and_flip():
    images = np.tile(np.arange(1, 5, dtype=np.uint8).reshape(1, 1, 2, 2), (3, 1, 1, 1))
    assert crop_and_flip(images, np.array([4, 13, 0]), 1)[:, 0].tolist() == [
        [[1, 2], [3, 4]],
        [[2, 1], [4, 3]],
        [[0, 0], [0, 1]],
    ]


@pytest.mark.parametrize("model", ["cnn:norm=batch", "mlp:dropout=0.5"])
def test_neural_runs_give_the_same_bits_on_zmq_and_after_a_resume(pictures, model):
    settings = pictures | {"model": model, "byz": 1, "momentum": 0.5, "augment": True, "local_steps": 2, "rounds": 12}
    state = torch.get_rng_state()
    half = run_blobs(**settings | {"transport": "inproc", "rounds": 5})
    resumed = launcher.resume(half.folder, rounds=12, quiet=True, no_report=True).summary["model_sha256"]
    assert torch.get_rng_state().equal(state)
    assert run_blobs(**settings).summary["model_sha256"] == resumed != sha(**settings | {"augment": False})


@pytest.mark.parametrize("rule", RULES.functions)
def test_batchnorm_under_sign_flip(pictures, rule):
    results = run_blobs(transport="inproc", byz=1, rule=rule, **pictures)
    state = results.state_dict()
    assert results.status == "finished"
    assert results.summary["test_loss"] < 10
    assert (state["1.running_var"] >= 0).all()
    assert not state["1.running_mean"].equal(torch.zeros(16))


def test_statistics_are_aggregated(pictures):
    folder = run_blobs(transport="inproc", **pictures | {"partition": "label"}).folder
    first, last = (read_arrays(folder / f"agents/{n}/snapshots/0000040.safetensors")[0]["model"] for n in (0, 5))
    np.testing.assert_allclose(first[-96:], last[-96:], atol=1e-6)  # on a complete graph, all agree


@pytest.mark.parametrize("rule", ["tm", "ios", "scc"])
@pytest.mark.parametrize("value", [-1.0, 0.0, 1e30])
def test_forged_statistics_beside_sound_parameters_do_no_harm(pictures, monkeypatch, rule, value):
    def forger(ctx):
        return torch.cat([ctx.model[:-96], torch.full((96,), value)])

    monkeypatch.setitem(ATTACKS.functions, "forger", forger)
    assert run_blobs(transport="inproc", byz=1, rule=rule, attack="forger", **pictures).summary["test_accuracy"] > 0.9


def test_statistics_stay_out_of_distances():
    own, inbox = torch.zeros(2), torch.tensor([[0.1, 50], [0.2, 50], [1.0, 0]])
    context = RuleContext([0.25] * 3, 1, 1, torch.empty(2), 1, None, None)
    assert RULES.function("ios")(own, inbox, context)[1][2] == 0


def test_eval_samples_changes_the_figures_and_not_the_model():
    some, everything = (run_blobs(transport="inproc", eval_samples=most).summary for most in (40, None))
    assert some["model_sha256"] == everything["model_sha256"]
    assert some["test_loss"] != everything["test_loss"]
    assert some["test_accuracy"] * 40 == pytest.approx(round(some["test_accuracy"] * 40))


@pytest.mark.skipif(sys.platform != "linux", reason="reads the peak from /proc")
def test_memory_and_disk_stay_bounded_with_a_45_mb_model(start):
    job = {"agents": 4, "p": 1, "byz_ids": 3, "momentum": 0.9, "batch_size": 1, "samples": 2, "eval_samples": 2}
    running = start(*flags(model="mlp:hidden=750000", rounds=ENDLESS, eval_every=3, checkpoint_every=3, lr=1e-5, **job))
    running.when(lambda: len(list(running.folder.glob("gathered/*.json"))) >= 3)
    running.when(lambda: not (running.folder / "agents/0/snapshots/0000003.safetensors").exists())
    agent = running.agent(0)
    with open(f"/proc/{agent.pid}/status") as status:  # noqa: PTH123
        peak = next(1024 * int(line.split()[1]) for line in status if line.startswith("VmHWM"))
    inherited = psutil.Process(agent.ppid()).memory_info().rss
    assert peak - inherited < (3 * 3 + 6) * 45e6
