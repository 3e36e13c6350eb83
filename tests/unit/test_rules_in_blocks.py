"""An agent's result does not depend on the block that it is in."""

import numpy as np
import pytest
import torch
from blocks import AGENTS, RULES_AND_STEPS, cut, drawn_models, in_blocks
from harness import plugin

from byzmesh.core import Logbook
from byzmesh.core.arrays import CPU_CHUNK
from byzmesh.core.plugins import choose, seed_device, seed_globals
from byzmesh.rules.aggregator import Aggregator, Block, Member
from byzmesh.rules.registry import RULES

SHUFFLED = [[5, 1], [3, 0, 4, 2]]
DRAWING = """
import random, numpy, torch
calls = []
def mine(own, inbox, ctx):
    calls.append(ctx.id)
    ctx.state["sum"] = ctx.state.get("sum", 0) + inbox[0]
    noise = random.random() + numpy.random.random() + torch.rand(()) + ctx.rng.random()
    return ctx.state["sum"] + noise + len(calls), ctx.weights
"""
JUDGING = """
import random
def mine(own, ctx):
    ctx.loss(own)
    return torch.tensor([random.random(), np.random.random(), torch.rand(())])
"""
MULTIPLYING = """
def mine(own, inbox):
    assert own.data_ptr() % 64 == inbox.data_ptr() % 64 == 0
    return (inbox @ own / own.dot(own)) @ inbox
"""
SPYING = """
def mine(own, inbox, ctx):
    ctx.state.update(inbox=inbox, senders=ctx.senders, ages=ctx.ages, valid=ctx.valid, weights=ctx.weights)
    return own
"""


@pytest.mark.parametrize("name", RULES_AND_STEPS)
@pytest.mark.parametrize(
    ("d", "size", "b", "statistics"),
    [(0, 5, 1, 0), (1, 33, 0, 0), (3, 1, 1, 0), (7, 651, 2, 0), (12, 37, 2, 6), (4, CPU_CHUNK + 3, 1, 0)],
)
def test_a_rule_gives_the_same_bits_in_every_block(name, d, size, b, statistics):
    models = drawn_models(d, size)
    alone = in_blocks(name, models, cut(1), b, statistics)
    assert np.isfinite(alone).all()
    for blocks in (cut(AGENTS), SHUFFLED):
        assert in_blocks(name, models, blocks, b, statistics).tobytes() == alone.tobytes()


@pytest.mark.parametrize("name", RULES_AND_STEPS)
def test_an_agent_that_diverged_changes_no_bit_of_the_others_in_its_block(name):
    models = drawn_models(7, 40, np.float64)
    sound = in_blocks(name, models, cut(AGENTS))
    models[:, 0, 0, :2] = np.nan, np.inf
    assert in_blocks(name, models, cut(AGENTS))[:, 1:].tobytes() == sound[:, 1:].tobytes()


@pytest.mark.parametrize("steps", ["", "bucketing+"])
def test_a_plug_in_has_its_own_globals_state_and_draws_for_each_agent(steps):
    name, models = steps + plugin(DRAWING), np.zeros((2, AGENTS, 4, 3), np.float32)
    alone = in_blocks(name, models, cut(1))
    assert len(np.unique(alone[:, :, 0])) == 2 * AGENTS
    assert in_blocks(name, models, SHUFFLED).tobytes() == alone.tobytes()


@pytest.mark.parametrize("size", [33, 651, 7850])
def test_a_plug_ins_products_have_the_same_bits_in_every_block(size):
    """BLAS may round by the address of its operands."""
    name, models = plugin(MULTIPLYING), drawn_models(7, size).clip(-9, 9)
    assert in_blocks(name, models, SHUFFLED).tobytes() == in_blocks(name, models, cut(1)).tobytes()


def test_after_bucketing_a_row_has_the_first_id_and_the_oldest_age_of_its_group():
    rule = Aggregator(choose(RULES, f"bucketing+{plugin(SPYING)}"), 0, 9, 6, 6, lambda field: "")
    members = [Member(id, Logbook(), None) for id in range(20, 28)]
    ids, ages, valid = np.arange(1, 6), np.array([0, 3, 1, 4, 2]), np.array([True, False, False, True, False])
    block = Block(members, np.tile(ids, (8, 1)), np.full((8, 5), 0.1), 1)
    models = np.tile(np.eye(6), (8, 1, 1))
    rule(block, 0, "model", models[:, 0], models[:, 1:].copy(), np.tile(valid, (8, 1)), np.tile(ages, (8, 1)))
    for member in members:
        told = member.states["model"]
        groups = told["inbox"].numpy()[:, 1:] > 0
        assert told["senders"] == [ids[group].min() for group in groups]
        assert told["ages"] == [ages[group].max() for group in groups]
        assert told["valid"] == [valid[group].any() for group in groups]
        assert told["weights"] == pytest.approx([0.2, 0.2])


def test_a_loss_that_seeds_the_generators_changes_no_draw_of_a_plug_in():
    rule = Aggregator(choose(RULES, plugin(JUDGING)), 0, 9, 3, 3, lambda field: "")

    def draws(loss):
        block = Block([Member(0, Logbook(), loss)], np.zeros((1, 0), int), np.zeros((1, 0)), 0)
        return rule(block, 0, "model", np.zeros((1, 3)), np.zeros((1, 0, 3)))[0].tolist()

    plain = draws(lambda model, k: 0.0)
    assert draws(lambda model, k: seed_globals(1)) == plain
    assert draws(lambda model, k: seed_device(torch.device("cpu"), 1)) == plain
