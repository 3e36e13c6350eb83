"""Lemma 1: from stability to a bound on the generalization error."""

import itertools

import numpy as np
import pytest

from launcher.studies.stability import lemma_bound


@pytest.mark.parametrize(
    ("epsilon", "smoothness", "objective", "bound"),
    [
        (0.02, 4, 1, 0.44),  # at v = 20: 24·0.01 + 4/20
        (0.5, 2, 2, 2.5),  # at v = 4: 6·0.25 + 4/4
        (0.5, 2, 0, 0.5),  # as v falls to 0
        (0, 2, 2, 0),  # as v grows
    ],
)
def test_lemma_1_by_hand(epsilon, smoothness, objective, bound):
    assert lemma_bound(epsilon, smoothness, objective) == pytest.approx(bound)


@pytest.mark.parametrize("size", [2, 5, 9])
@pytest.mark.parametrize("smoothness", [0.1, 7])
def test_lemma_1_bounds_an_exact_generalization_error_within_a_factor_of_two(size, smoothness):
    """Samples are ±1, the loss is L·(x − sample)²/2, and training takes their mean. Every training set is tried."""
    sets = np.array(list(itertools.product([-1, 1], repeat=size)))
    models = sets.mean(axis=1, keepdims=True)
    train, population = (smoothness / 2 * np.mean((models - samples) ** 2) for samples in (sets, np.array([-1, 1])))
    twins = [np.insert(sets[:, 1:], 0, sample, axis=1).mean(axis=1, keepdims=True) for sample in (-1, 1)]
    epsilon = np.mean((np.array(twins) - models) ** 2)
    assert 0 < population - train <= lemma_bound(epsilon, smoothness, train) <= 2 * (population - train)
