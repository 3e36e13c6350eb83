import tracemalloc

import numpy as np
import pytest
import torch
from harness import blobs, run_blobs

from byzmesh.core.logbook import Logbook
from byzmesh.learning.linear_learner import LinearLearner
from byzmesh.learning.models.registry import MODELS
from byzmesh.learning.module_learner import ModuleLearner
from byzmesh.learning.modules.linear import SoftmaxGradient
from byzmesh.learning.schedules import ScheduleContext
from byzmesh.learning.schedules.registry import SCHEDULES
from launcher.engines.configs import ConfigBuilder
from launcher.planning.draft import draw_plan


def test_schedules():
    ctx = ScheduleContext(lr=2, l2=0.1, rounds=200)
    assert SCHEDULES.function("inverse")(100, ctx, decay=0.01) == 1
    assert SCHEDULES.function("inverse-sqrt")(3, ctx) == 1
    assert SCHEDULES.function("constant")(3, ctx) == 2
    assert [SCHEDULES.function("cosine")(k, ctx, warmup=100) for k in (0, 100, 150)] == pytest.approx([0.02, 2, 1])
    assert [SCHEDULES.function("step")(k, ctx, every=50, factor=0.5) for k in (49, 50, 100)] == [2, 1, 0.5]


@pytest.mark.parametrize("scale", [1, 300])
def test_the_closed_form_gradient_equals_autograd(scale):
    generator = torch.Generator().manual_seed(0)
    model, x = scale * torch.randn(24, generator=generator), torch.randn(9, 5, generator=generator)
    y, gradient = torch.randint(4, (9,), generator=generator), torch.empty(24)
    SoftmaxGradient(model.numpy(), gradient.numpy(), x.shape[-1])(x.numpy(), y.numpy(), 1.0)
    model = model.double().requires_grad_()
    torch.nn.functional.cross_entropy(x.double() @ model[:20].view(4, 5).T + model[20:], y).backward()
    assert torch.allclose(gradient.double(), model.grad, atol=1e-5)


@pytest.mark.parametrize("closed_form", [True, False])
def test_a_step_equals_torch_sgd_with_weight_decay(closed_form):
    draft = draw_plan(blobs(batch_size="full", l2=0.1, schedule="constant"), None)
    shard = draft.dataset.train[draft.shards[0]]
    training = draft.plan.training
    learner = ModuleLearner(training, shard, 0, 0, 40, Logbook())
    linear = torch.nn.Linear(8, 6)
    linear.load_state_dict(learner.flat.module.state_dict())
    if closed_form:
        learner = LinearLearner(training, {0: shard}, 0, 40, {})
    optimizer = torch.optim.SGD(linear.parameters(), lr=0.2, weight_decay=0.1)
    for k in range(5):
        learner.step(k)
        optimizer.zero_grad()
        torch.nn.functional.cross_entropy(linear(torch.tensor(shard.x)), torch.tensor(shard.y)).backward()
        optimizer.step()
    assert torch.allclose(learner.model, torch.nn.utils.parameters_to_vector(linear.parameters()), atol=1e-6)
    own = learner.model.clone()
    assert learner.loss(torch.zeros(54), 4) == pytest.approx(np.log(6))
    assert learner.model.equal(own)


@pytest.mark.parametrize(
    "settings",
    [{}, {"batch_size": 1}, {"momentum": 0.9, "local_steps": 3}, {"clip_norm": 0.1}, {"batch_size": 129, "l2": 0}],
    ids=str,
)
def test_an_agent_in_a_block_computes_the_bits_that_it_does_alone(settings):
    draft = draw_plan(blobs(**settings), None)
    shards = {n: draft.dataset.train[draft.shards[n]] for n in (4, 0, 7)}
    block = LinearLearner(draft.plan.training, shards, 0, 200, {})
    alone = [LinearLearner(draft.plan.training, {n: shard}, 0, 200, {}) for n, shard in shards.items()]
    for k in (0, 1, 127, 128):
        for learner in (block, *alone):
            learner.step(k)
        assert block.gradient(k, 1).equal(torch.stack([each.gradient(k, 1) for each in alone]))
        assert block.loss(block.model[0], k, place=2) == alone[2].loss(block.model[0], k)
    assert block.model.equal(torch.stack([each.model for each in alone]))
    assert not block.model[0].equal(block.model[1])


def test_memory_grows_no_faster_than_the_classes():
    classes, x, y = 20_000, np.ones((4, 2), np.float32), np.arange(4)
    model, gradient = np.zeros(3 * classes, np.float32), np.empty(3 * classes, np.float32)
    tracemalloc.start()
    SoftmaxGradient(model, gradient, x.shape[-1])(x, y, 1.0)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 100 * classes
    assert gradient[-classes:][[0, 4]] == pytest.approx([1 / classes - 1 / 4, 1 / classes])


@pytest.mark.parametrize("samples", [1, 3])
def test_a_shard_smaller_than_the_batch_trains(samples):
    first, *_, last = run_blobs(transport="inproc", partition="iid", samples=samples).metrics
    assert last["train_loss"] < first["train_loss"] / 2


def test_momentum_and_local_steps_equal_torch_sgd():
    settings = {"model": "mlp", "momentum": 0.9, "local_steps": 3, "batch_size": "full", "schedule": "constant"}
    draft = draw_plan(blobs(l2=0.1, **settings), None)
    shard = draft.dataset.train[draft.shards[0]]
    learner, module = (
        ModuleLearner(ConfigBuilder(draft.plan, 0).config(0).training, shard, 0, 0, 40, Logbook()),
        MODELS.function("mlp")([8], 6),
    )
    module.load_state_dict(learner.flat.module.state_dict())
    optimizer = torch.optim.SGD(module.parameters(), lr=0.2 * (1 - 0.9), momentum=0.9, weight_decay=0.1)
    for _ in range(6):
        optimizer.zero_grad()
        torch.nn.functional.cross_entropy(module(torch.tensor(shard.x)), torch.tensor(shard.y)).backward()
        optimizer.step()
    learner.step(0)
    learner.step(1)
    assert torch.allclose(learner.model, torch.nn.utils.parameters_to_vector(module.parameters()), atol=1e-6)
