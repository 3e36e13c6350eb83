import math

import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st

from agent.catalogue import RULES
from agent.rules.context import RuleContext, split
from agent.streams import stream


def aggregate(name, own, rows, weights=None, b=0, **options):
    own = torch.tensor(own, dtype=torch.float32)
    inbox, before = torch.tensor(np.array(rows), dtype=torch.float32).reshape(len(rows), len(own)), own.clone()
    weights = weights or [1 / (len(rows) + 1)] * len(rows)
    context = RuleContext(weights, b, 10, torch.empty_like(own), len(own), lambda _: 0.0, lambda k: stream(0, "t", k))
    model, kept = split(RULES.function(name)(own, inbox, context.begin(0, [True] * len(rows)), **options))
    assert own.equal(before)
    return model.tolist(), kept


def test_mean_weighs_neighbours_and_gives_the_rest_to_the_own_model():
    assert aggregate("mean", [4, 0], [[8, 2], [0, 10]], [0.25, 0.1])[0] == pytest.approx([4.6, 1.5])


def test_none_keeps_the_own_model():
    assert aggregate("none", [4, 0], [[8, 2]])[0] == [4, 0]


def test_tm_trims_received_values_but_never_the_own():
    assert aggregate("tm", [100, 0], [[1, 9], [2, -9], [3, 1], [4, 2]], b=1)[0] == pytest.approx([35, 1])


@pytest.mark.parametrize(("rows", "median"), [([[1], [9]], 5), ([[1], [2], [9]], 3.5), ([[1]], 3)])
def test_tm_takes_the_median_when_the_degree_is_at_most_2b(rows, median):
    assert aggregate("tm", [5], rows, b=2)[0] == [median]


def test_ios_recomputes_the_average_after_each_removal():
    # The first average is 22.2, so 100 goes; the next is 2.75, so 12 goes, though −4 was farther at first.
    model, kept = aggregate("ios", [0], [[100], [12], [-4], [3]], b=2)
    assert model == pytest.approx([-1 / 3])
    assert kept == pytest.approx([0, 0, 1 / 3, 1 / 3])


def test_ios_drops_the_lower_id_of_a_tie_and_keeps_one_neighbour():
    assert aggregate("ios", [0], [[5], [5]], [0.1, 0.3], b=9)[0] == pytest.approx([5 / 3])


def test_scc_clips_only_those_beyond_tau():
    assert aggregate("scc", [1, 1], [[4, 5], [1, 1.5], [1, 1]], [0.5, 0.2, 0.1], tau=1)[0] == pytest.approx([1.3, 1.5])


def test_ios_drops_huge_inputs_and_not_the_honest_agents_before_them():
    model, kept = aggregate("ios", [0, 0], [[1, 1], [2, 2], [3, 3], [1e30, 1e30], [-1e30, 1e30]], b=2)
    assert model == pytest.approx([1.5, 1.5])
    assert kept[3:] == [0, 0]


def test_scc_clips_a_huge_input_to_tau():
    assert aggregate("scc", [0, 0], [[3e30, 4e30]], [0.5], tau=1)[0] == pytest.approx([0.3, 0.4])


@pytest.mark.parametrize("name", RULES.functions)
def test_an_agent_without_neighbours_keeps_its_model(name):
    assert aggregate(name, [4, 2], [], b=1)[0] == [4, 2]


def test_rules_agree_with_their_definitions_on_a_model_of_several_chunks():
    own, *rows = np.random.default_rng(0).normal(size=(8, 70_001)).astype(np.float32)
    rows = np.array(rows)
    rows[4, -9:] += 100
    trimmed = np.sort(rows, axis=0)[2:-2]
    np.testing.assert_allclose(aggregate("tm", own, rows, b=2)[0], (trimmed.sum(0) + own) / 4, atol=1e-6)
    np.testing.assert_allclose(aggregate("ios", own, rows, b=1)[0], (np.delete(rows, 4, 0).sum(0) + own) / 7, atol=1e-6)
    clipped = (rows - own) * 50 / np.linalg.norm(rows - own, axis=1, keepdims=True)
    np.testing.assert_allclose(aggregate("scc", own, rows, tau=50)[0], own + clipped.sum(0) / 8, atol=1e-5)


def vectors(bound):
    return st.lists(st.floats(-bound, bound, width=32), min_size=3, max_size=3)


@st.composite
def neighbourhoods(draw):
    """The own model, honest rows, and all rows in any order: up to b are hostile, and the degree exceeds 2b."""
    b = draw(st.integers(0, 3))
    hostile = draw(st.lists(vectors(2.0**126), max_size=b))
    good = draw(st.lists(vectors(16), min_size=2 * b + 1 - len(hostile), max_size=9))
    return draw(vectors(16)), good, draw(st.permutations(good + hostile)), b


@pytest.mark.parametrize("name", RULES.functions)
@given(neighbourhoods())
def test_finite_input_gives_finite_output(name, case):
    own, _, rows, b = case
    assert all(map(math.isfinite, aggregate(name, own, rows, b=b)[0]))


@given(neighbourhoods())
def test_tm_stays_within_the_honest_range(case):
    own, good, rows, b = case
    model = np.array(aggregate("tm", own, rows, b=b)[0])
    assert (model >= np.min([own, *good], axis=0) - 1e-4).all()
    assert (model <= np.max([own, *good], axis=0) + 1e-4).all()


@given(neighbourhoods())
def test_scc_moves_at_most_tau(case):
    own, _, rows, b = case
    assert math.dist(aggregate("scc", own, rows, b=b, tau=0.5)[0], own) <= 0.5 + 1e-4


@given(neighbourhoods())
def test_ios_stays_near_the_honest_models(case):
    own, _, rows, b = case
    assert math.hypot(*aggregate("ios", own, rows, b=b)[0]) < 1e4
