import math

import pytest

from byzmesh.runlog.results.stats import estimate, paired


def test_intervals_and_pairs_by_hand():
    assert (estimate([1, 2, 3]).mean, estimate([1, 2, 3]).margin) == pytest.approx((2, 4.302653 / math.sqrt(3)))
    assert math.isnan(estimate([1, None]).mean)

    def side(*gaps):
        return [{"seed": seed, "rule": "mean", "gap": gap} for seed, gap in enumerate(gaps)]

    noisy, shifted = side(0, 50, 100), side(1, 51.1, 100.9)
    assert paired([(shifted, noisy[::-1])], "gap").verdict == "supported"
    assert paired([(noisy, shifted)], "gap").verdict == "not supported"
    assert paired([(shifted, noisy), (noisy, shifted)], "gap").verdict == "inconclusive"
