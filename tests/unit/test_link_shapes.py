import numpy as np
import pytest

from agent.transport.shaping import Shape, ShapedLink


def test_a_link_queues_by_its_rate_and_jitters_within_bounds():
    link = ShapedLink(Shape(delay=0.02, rate=8e6), 0, 1, 2)
    assert [link.arrival(k, 1000, now=5) for k in range(2)] == pytest.approx([5.021, 5.022])
    link = ShapedLink(Shape(delay=0.02, jitter=0.005, loss=0.05), 0, 1, 2)
    delays = [link.arrival(k, 1000, now=0) for k in range(4000)]
    assert (min(delays), max(delays)) == pytest.approx((0.015, 0.025), abs=1e-4)
    assert np.mean([link.loses(k) for k in range(4000)]) == pytest.approx(0.05, abs=0.01)
