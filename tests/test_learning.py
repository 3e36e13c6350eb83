import numpy as np
import pytest
import torch
from harness import blobs, run_blobs
from hypothesis import given, settings
from hypothesis import strategies as st

from byzmesh.data.partitions.context import PartitionContext
from byzmesh.data.partitions.registry import PARTITIONS
from byzmesh.learning.learner import Learner
from byzmesh.learning.modules.linear import SoftmaxGradient
from byzmesh.learning.schedules import ScheduleContext
from byzmesh.learning.schedules.registry import SCHEDULES
from launcher.engines.configs import ConfigBuilder
from launcher.planning.draft import draw_plan

LABELS = np.arange(20_000) % 10


def deal(name, labels=LABELS, holders=10, total=None, seed=0, **options):
    ctx = PartitionContext(labels, labels.max() + 1, holders, total or len(labels), np.random.default_rng(seed))
    return PARTITIONS.function(name)(ctx, **options)


def counts(shards):
    return np.array([np.bincount(LABELS[shard], minlength=10) for shard in shards])


@pytest.mark.parametrize("name", PARTITIONS.functions)
@settings(max_examples=40)
@given(st.lists(st.integers(0, 6), min_size=1, max_size=150), st.floats(5e-324, 1e308), st.data())
def test_shards_are_disjoint_and_none_is_empty(name, labels, beta, data):
    holders = data.draw(st.integers(1, len(labels)))
    each = data.draw(st.integers(1, len(labels) // holders))
    shards = deal(name, np.array(labels), holders, holders * each, **({"beta": beta} if "dirichlet" in name else {}))
    assert len(shards) == holders
    assert len(set(np.concatenate(shards))) == sum(map(len, shards)) == holders * each
    least = {"dirichlet": min(10, each), "label": 1}.get(name, each)
    assert min(map(len, shards)) >= least


@pytest.mark.parametrize("name", ["dirichlet", "dirichlet-equal", "dirichlet-mix"])
def test_a_hundred_agents_at_tiny_beta_get_a_skewed_partition(name):
    held = counts(deal(name, holders=100, total=10_000, beta=0.01))
    assert held.sum(axis=1).min() >= 10
    assert (held.max(axis=1) / held.sum(axis=1)).mean() > 0.7


@pytest.mark.parametrize(("beta", "largest"), [(0.01, 0.90), (0.1, 0.60), (1, 0.27), (100, 0.12)])
def test_dirichlet_equal_is_as_skewed_as_defined_and_follows_the_class_mix(beta, largest):
    held = np.array([counts(deal("dirichlet-equal", total=5000, seed=seed, beta=beta)) for seed in range(30)])
    assert (held.sum(axis=1) == 500).all()
    assert held.max(axis=2).mean() / 500 == pytest.approx(largest, abs=0.04)


def test_label_deals_classes_in_turn_and_shares_them_when_they_run_out():
    assert [np.flatnonzero(row).tolist() for row in counts(deal("label", holders=4))][:3] == [
        [0, 4, 8],
        [1, 5, 9],
        [2, 6],
    ]
    shared = counts(deal("label", holders=12))
    assert (shared[0, 0], shared[10, 0], shared[2, 2]) == (1000, 1000, 2000)


def test_holders_honest_deals_attackers_nothing():
    agents = draw_plan(blobs(byz_ids=[2], holders="honest", partition="iid"), None).plan.agents
    assert [agent.samples for agent in agents] == [20, 20, 0, *[20] * 7]


def test_a_reshuffled_split_keeps_the_samples_and_the_sizes():
    official, again = (draw_plan(blobs(split=split), None).dataset for split in ("official", "reshuffled"))
    assert (len(again.train), len(again.test)) == (180, 120)
    assert not np.array_equal(official.test.x, again.test.x)
    pools = [
        sorted((*x, y) for part in (d.train, d.test) for x, y in zip(part.x, part.y, strict=True))
        for d in (official, again)
    ]
    assert pools[0] == pools[1]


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
    SoftmaxGradient(model, gradient, 4, 9)(x.numpy(), y.numpy())
    model = model.double().requires_grad_()
    torch.nn.functional.cross_entropy(x.double() @ model[:20].view(4, 5).T + model[20:], y).backward()
    assert torch.allclose(gradient.double(), model.grad, atol=1e-5)


def test_a_step_equals_torch_sgd_with_weight_decay():
    draft = draw_plan(blobs(batch_size="full", l2=0.1, schedule="constant"), None)
    shard = draft.dataset.train[draft.shards[0]]
    learner = Learner(ConfigBuilder(draft.plan, 0).config(0), shard)
    linear = torch.nn.Linear(8, 6)
    linear.load_state_dict(learner.flat.module.state_dict())
    optimizer = torch.optim.SGD(linear.parameters(), lr=0.2, weight_decay=0.1)
    for k in range(5):
        learner.step(k)
        optimizer.zero_grad()
        torch.nn.functional.cross_entropy(linear(torch.tensor(shard.x)), torch.tensor(shard.y)).backward()
        optimizer.step()
    assert torch.allclose(learner.model, torch.nn.utils.parameters_to_vector(linear.parameters()), atol=1e-6)
    own = learner.model.clone()
    assert learner.loss(torch.zeros(54)) == pytest.approx(np.log(6))
    assert learner.model.equal(own)


@pytest.mark.parametrize("samples", [1, 3])
def test_a_shard_smaller_than_the_batch_trains(samples):
    first, *_, last = run_blobs(transport="inproc", partition="iid", samples=samples).metrics
    assert last["train_loss"] < first["train_loss"] / 2
