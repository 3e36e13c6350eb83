"""On a GPU, rules use torch and not NumPy, and every value that reaches the host costs a wait."""

import numpy as np
import pytest
import torch
from blocks import AGENTS, RULES_AND_STEPS, cut, drawn_models, in_blocks

from byzmesh.core import Logbook
from byzmesh.core.plugins import choose
from byzmesh.rules.aggregator import Aggregator, Block, Member
from byzmesh.rules.geometry import PIECE
from byzmesh.rules.registry import RULES

WAITING = ("caf", "geomed", "mda", "ubar")
"""Their steps hang on the data."""


@pytest.fixture
def several_chunks(monkeypatch):
    monkeypatch.setattr("byzmesh.core.arrays.GPU_CHUNK", 16)


def call_of(name, models, b=2):
    """A function that calls the rule once, for a block whose models are (agents, 1 + d, size)."""
    agents, n, size = models.shape
    rule = Aggregator(choose(RULES, name), 0, 9, size, size - 4, lambda field: "")
    members = [Member(id, Logbook(), lambda model, k: 0.0) for id in range(agents)]
    block = Block(members, np.zeros((agents, n - 1), int), np.full((agents, n - 1), 1 / n), b)
    valid, ages = np.ones((agents, n - 1), bool), np.zeros((agents, n - 1), int)
    return lambda: rule(block, 0, "model", models[:, 0], models[:, 1:].clone(), valid, ages)


@pytest.mark.parametrize("name", RULES_AND_STEPS)
@pytest.mark.parametrize("d", [0, 7])
def test_a_rule_gives_the_results_of_the_cpu(gpus, several_chunks, name, d):
    models = drawn_models(d, 40)
    there = in_blocks(name, torch.from_numpy(models).to("cuda"), cut(AGENTS), statistics=4)
    np.testing.assert_allclose(there, in_blocks(name, models, cut(AGENTS), statistics=4), atol=1e-4, rtol=1e-5)


@pytest.mark.parametrize("name", ["geomed", "fltrust", "nnm+scc"])
@pytest.mark.parametrize("size", [2 * PIECE, 2 * PIECE + 901])
def test_inner_products_that_are_summed_by_piece_are_those_of_the_cpu(gpus, name, size):
    models = drawn_models(7, size)
    there = in_blocks(name, torch.from_numpy(models).to("cuda"), cut(AGENTS))
    np.testing.assert_allclose(there, in_blocks(name, models, cut(AGENTS)), atol=1e-4, rtol=1e-5)


@pytest.mark.parametrize("name", RULES_AND_STEPS)
@pytest.mark.parametrize(("d", "size"), [(3, 50), (7, 7851)])
def test_a_rule_gives_the_same_bits_in_every_block(gpus, name, d, size):
    models = torch.from_numpy(drawn_models(d, size)).to("cuda")
    assert in_blocks(name, models, cut(AGENTS)).tobytes() == in_blocks(name, models, cut(1)).tobytes()


@pytest.mark.parametrize("name", ["ios", "gts"])
@pytest.mark.parametrize("size", [50, 651, 7851])
def test_of_equal_messages_the_lower_id_is_dropped(gpus, name, size):
    models = torch.randn(40, 8, size, generator=torch.Generator().manual_seed(size))
    pairs = np.sort([np.random.default_rng(agent).choice(7, 2, replace=False) for agent in range(40)])
    for agent, pair in enumerate(pairs):
        models[agent, 1 + pair] = 3 * models[agent, 1 + pair[0]]
    _, kept = call_of(name, models.to("cuda"), b=1)()
    assert kept.argmin(dim=1).tolist() == pairs[:, 0].tolist()


def test_of_two_models_that_are_each_others_nearest_krum_takes_the_lower_id(gpus):
    """Their scores are one and the same distance, which a matrix product rounds in two ways at some sizes."""
    for size in range(12, 100):
        models = torch.randn(4, size, generator=torch.Generator().manual_seed(size))
        models[2] = models[1] + models[2] / 10
        _, kept = call_of("krum", models[None].to("cuda"), b=1)()
        assert kept.tolist() == [[1, 0, 0]]


@pytest.mark.parametrize("name", RULES_AND_STEPS)
def test_a_rule_waits_for_a_pretend_gpu_only_if_its_steps_hang_on_the_data(pretend, several_chunks, name):
    call_of(name, torch.from_numpy(drawn_models(7, 40)[0]).to("cuda:1", non_blocking=True))()
    assert len(pretend.waits) == (name in WAITING), pretend.waits


@pytest.mark.filterwarnings("ignore:Synchronization debug mode")
@pytest.mark.parametrize("name", [name for name in RULES_AND_STEPS if name not in WAITING])
def test_a_rule_never_waits_for_a_real_gpu(hardware, several_chunks, name):
    call = call_of(name, torch.from_numpy(drawn_models(7, 40)[0]).to("cuda"))
    torch.cuda.set_sync_debug_mode("error")
    try:
        results, _ = call()
    finally:
        torch.cuda.set_sync_debug_mode("default")
    assert results.isfinite().all()
