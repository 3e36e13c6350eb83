import math

import numpy as np
import pytest
import torch
from harness import blobs, run_blobs
from hypothesis import given, settings
from hypothesis import strategies as st

from byzmesh import Experiment, run
from byzmesh.core.plugins.registry import Choice
from byzmesh.data.dataset import Source
from byzmesh.data.datasets.loading import load_dataset
from byzmesh.data.partitions.context import PartitionContext
from byzmesh.data.partitions.registry import PARTITIONS
from byzmesh.runlog.records.folder import RunFolder
from launcher.planning.draft import draw_plan

LABELS = np.arange(20_000) % 10


def deal(name, labels=LABELS, holders=10, total=None, seed=0, **options):
    ctx = PartitionContext(labels, labels.max() + 1, holders, total or len(labels), np.random.default_rng(seed))
    ctx.sites = np.minimum(np.arange(len(labels)), holders - 1)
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
    least = {"dirichlet": min(10, each), "label": 1, "site": 1}.get(name, each)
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


def test_validation_data_is_dealt_to_nobody():
    results = run_blobs(transport="inproc", validation=0.25)
    folder = RunFolder(results.folder)
    assert sorted([*np.concatenate(folder.read_shards()), *folder.read_held_out()]) == list(range(180))
    held = draw_plan(blobs(), None).dataset.train[folder.read_held_out()]
    logits = torch.nn.functional.linear(torch.tensor(held.x), *results.state_dict().values())
    assert len(held) == 45
    assert results.summary["validation_loss"] == pytest.approx(
        float(torch.nn.functional.cross_entropy(logits, torch.tensor(held.y)))
    )


def test_synthetic_data_has_its_known_population_and_any_size():
    test = load_dataset(Choice("synthetic", {"classes": 2, "separation": 2.0}), Source(), "official", 0).test
    assert np.mean(test.x[:, :2].argmax(axis=1) == test.y) == pytest.approx((1 + math.erf(1)) / 2, abs=0.01)
    planned = run(Experiment(dataset="synthetic", samples=30_000, partition="iid", dry_run=True, quiet=True))
    assert planned.summary["agents"][0]["samples"] == 30_000
