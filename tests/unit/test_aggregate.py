"""`byzmesh.aggregate`: a rule on plain tensors and arrays."""

import math

import numpy as np
import pytest
import torch
from components import EVERY_RULE

from byzmesh import BadInput, aggregate

OWN, ROWS = [0.0, 4], [[100.0, 4], [12, 4], [-4, 4], [3, 4]]


@pytest.mark.parametrize(
    ("make", "kind", "dtype"),
    [
        (torch.tensor, torch.Tensor, torch.float32),
        (lambda x: torch.tensor(x, dtype=torch.float64, requires_grad=True), torch.Tensor, torch.float64),
        (lambda x: torch.tensor(x, dtype=torch.bfloat16), torch.Tensor, torch.bfloat16),
        (lambda x: np.array(x, np.float32), np.ndarray, np.float32),
        (lambda x: np.array(x, np.int64), np.ndarray, np.float64),
        (list, np.ndarray, np.float64),
    ],
)
def test_the_result_is_of_the_kind_that_was_given(make, kind, dtype):
    for inbox in (make(ROWS), [make(row) for row in ROWS]):
        result = aggregate("ios", make(OWN), inbox, b=2)
        assert (type(result), result.dtype) == (kind, dtype)
        assert result.tolist() == pytest.approx([-1 / 3, 4], abs=1e-3 if dtype is torch.bfloat16 else 1e-5)


def test_weights_are_equal_unless_they_are_given():
    assert aggregate("mean", [4, 0], [[8, 2], [0, 10]]).tolist() == pytest.approx([4, 4])
    assert aggregate("mean", [4, 0], [[8, 2], [0, 10]], weights=[0.25, 0.1]).tolist() == pytest.approx([4.6, 1.5])


def test_any_shape_and_double_precision_are_kept():
    own = np.arange(6.0).reshape(2, 3)
    np.testing.assert_allclose(aggregate("mean", own, [own + 2e-10]), own + 1e-10, rtol=0, atol=1e-14, strict=True)
    assert aggregate("median", 1.0, [9, 2]).tolist() == 2


def test_options_go_in_the_name_or_as_keywords():
    results = [aggregate("scc:tau=1", [0, 0], [[3, 4]]), aggregate("scc", [0, 0], [[3, 4]], tau=1)]
    assert [result.tolist() for result in results] == [pytest.approx([0.3, 0.4])] * 2


@pytest.mark.parametrize("rule", EVERY_RULE)
@pytest.mark.parametrize("make", [torch.tensor, np.array])
def test_every_rule_leaves_its_inputs_alone_and_shares_no_memory_with_them(rule, make):
    own, inbox = make(OWN), make(ROWS)
    result = aggregate(rule, own, inbox, b=1, loss=lambda model: abs(model[0] - 1))
    kept = result.tolist()
    aggregate(rule, own + 1, inbox + 1, b=1, loss=lambda model: abs(model[0] - 1))
    assert result.tolist() == kept
    assert -4 <= kept[0] <= 100
    result[:] = 77
    assert (own.tolist(), inbox.tolist()) == (OWN, ROWS)


def test_a_row_that_is_not_finite_counts_as_the_own_and_no_row_leaves_it():
    assert aggregate("mean", [3, 3], [[math.nan, 0], [6, 6]]).tolist() == pytest.approx([4, 4])
    assert aggregate("tm", [3, 3], [], b=1).tolist() == [3, 3]


def test_a_state_lasts_from_call_to_call():
    aggregate("cc", [0], [[4]], state=(state := {}), tau=2)
    assert aggregate("cc", [9], [[0]], weights=[0.25], state=state, tau=2).tolist() == [1 + 0.75 * 2 - 0.25]


def test_a_users_function_gets_tensors_and_leaves_the_global_generators_alone():
    def farthest(own, inbox, ctx, *, factor: float = 1.0):
        return factor * inbox[(inbox - own).norm(dim=1).argmax()] + ctx.b + 0 * torch.rand(())

    state = torch.get_rng_state()
    assert aggregate(farthest, np.array(OWN), ROWS, b=1, factor=2).tolist() == [201, 9]
    assert torch.get_rng_state().equal(state)


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"rule": "iso"}, "Did you mean 'ios'"),
        ({"rule": "scc", "tua": 1}, "Did you mean 'tau'"),
        ({"rule": "scc", "tau": -1}, "tau"),
        ({"rule": "ubar"}, "Give `loss=`"),
        ({"inbox": [[1, 2, 3]]}, r"shape \(2,\)"),
        ({"inbox": [1, 2]}, r"shape \(2,\)"),
        ({"own": [], "inbox": []}, "Give it entries"),
        ({"weights": [0.1]}, "each of the 4 rows"),
        ({"weights": [0.5] * 4}, "sum to 1 at most"),
        ({"weights": [0.1, 0.1, 0.1, -0.1]}, "positive"),
        ({"weights": [0.1, 0.1, 0.1, math.nan]}, "positive"),
        ({"b": -1}, "b cannot be -1"),
        ({"b": 1.5}, "whole number"),
    ],
)
def test_bad_input_names_its_cause(changes, message):
    with pytest.raises(BadInput, match=message):
        aggregate(**{"rule": "ios", "own": OWN, "inbox": ROWS} | changes)


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
@pytest.mark.parametrize("rule", ["ios", "geomed", "mean"])
def test_a_row_too_large_for_its_distances_counts_as_the_own(rule, dtype):
    own = np.array(OWN, dtype)
    assert aggregate(rule, own, [[1e160, 4], *ROWS], b=1).tolist() == aggregate(rule, own, [OWN, *ROWS], b=1).tolist()


def test_a_rule_may_replace_its_state():
    def counting(own, ctx):
        ctx.state = {"calls": ctx.state.get("calls", 0) + 1}
        return own

    state = {"calls": 1, "stale": 0}
    aggregate(counting, OWN, ROWS, state=state)
    assert state == {"calls": 2}


@pytest.mark.parametrize("arguments", [(OWN, ROWS, None), (OWN, ROWS, math.inf), (OWN, [None]), ({"w": 1}, ROWS)])
def test_what_is_no_number_is_bad_input(arguments):
    with pytest.raises(BadInput):
        aggregate("ios", *arguments)
