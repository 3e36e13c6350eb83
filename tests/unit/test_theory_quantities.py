import math

import numpy as np
import pytest
from harness import blobs, run_blobs

from byzmesh.runlog.theory.virtual_weights import chi_squared, contraction, jensen_shannon, virtual_matrix
from launcher.planning.draft import draw_plan

MEASURED = {"transport": "inproc", "diagnostics": True}


def test_noise_and_heterogeneity_by_hand(tmp_path):
    # At x = 0 a sample's gradient is ±½(a, −a, 1, −1), with − for class 0. Agent 0 holds a = 1 and 3 of class 0,
    # so its mean is −½(2, −2, 1, −1) and its variance ½. Agent 1 holds a = 2 of class 1: the opposite mean.
    x, y = np.array([[1.0], [3], [2]]), np.array([0, 0, 1])
    np.savez(tmp_path / "d.npz", x_train=x, y_train=y, x_test=x, y_test=y)
    results = run_blobs(dataset="d.npz", agents=2, p=1, partition="label", rounds=1, init=0, **MEASURED)
    assert (results.metrics[0]["sigma2"], results.metrics[0]["delta2"]) == pytest.approx((0.5, 2.5))
    found = results.summary["diagnostics"]
    assert found["smoothness"] == pytest.approx(0.01 + (9 + 1) / 2)
    assert found["agents"][0]["phi"] == pytest.approx(0.75 * math.log(4 / 3))
    assert jensen_shannon(np.array([1.0, 0]), np.array([0, 1.0])) == pytest.approx(math.log(2))


@pytest.mark.parametrize(
    ("rule", "matrix", "chi2"),
    [
        ("tm", [[1 / 2, 1 / 2, 0], [1 / 3, 1 / 3, 1 / 3], [0, 1 / 2, 1 / 2]], 1 / 18),
        ("ios", [[1 / 2, 1 / 2, 0], [1 / 3, 1 / 3, 1 / 3], [0, 1 / 3, 2 / 3]], 1 / 54),
        ("scc", [[2 / 3, 1 / 3, 0], [1 / 3, 1 / 3, 1 / 3], [0, 1 / 3, 2 / 3]], 0),
    ],
)
def test_virtual_weights_by_hand(tmp_path, rule, matrix, chi2):
    (tmp_path / "path.edges").write_text("3 0\n0 1\n1 2\n")
    virtual = virtual_matrix(draw_plan(blobs(topology="path.edges", byz_ids=[3], rule=rule), None).plan, [0, 1, 2])
    assert virtual == pytest.approx(np.array(matrix))
    assert chi_squared(virtual) == pytest.approx(chi2)


def test_contraction_by_hand():
    matrix, before = np.array([[0.75, 0.25], [0.5, 0.5]]), [np.array([0.0]), np.array([4.0])]
    assert contraction(matrix, before, [np.array([2.5]), np.array([2.5])]) == pytest.approx(1.5 / 3)
    assert contraction(np.eye(2), before, before) == 0
