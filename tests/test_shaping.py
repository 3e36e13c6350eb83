import numpy as np
import pytest
from harness import honest, run_blobs, sha

from agent.transport.shaping import Shape, ShapedLink


def test_a_link_queues_by_its_rate_and_jitters_within_bounds():
    link = ShapedLink(Shape(delay=0.02, rate=8e6), 0, 1, 2)
    assert [link.arrival(k, 1000, now=5) for k in range(2)] == pytest.approx([5.021, 5.022])
    link = ShapedLink(Shape(delay=0.02, jitter=0.005, loss=0.05), 0, 1, 2)
    delays = [link.arrival(k, 1000, now=0) for k in range(4000)]
    assert (min(delays), max(delays)) == pytest.approx((0.015, 0.025), abs=1e-4)
    assert np.mean([link.loses(k) for k in range(4000)]) == pytest.approx(0.05, abs=0.01)


@pytest.mark.parametrize("link", ["delay=20ms", "rate=90kbit"])
def test_a_slow_link_takes_its_time_and_changes_no_bit(link):
    summary = run_blobs(link=link, agents=4).summary
    assert summary["ms_per_round"] >= 19  # a floor that no load can break; the benchmark shows the ceiling
    assert summary["model_sha256"] == sha(agents=4)
    assert all(agent["wait_seconds"] > agent["compute_seconds"] > 0 for agent in summary["agents"])


@pytest.mark.parametrize("knowledge", ["omniscient", "local"])
def test_losses_replay_exactly_and_spare_the_taps(knowledge):
    settings = {"link": "loss=0.3", "byz": 2, "attack": "alie", "knowledge": knowledge}
    real, simulated = (run_blobs(transport=name, **settings).summary for name in ("zmq", "inproc"))
    assert real["status"] == "finished"
    assert real["model_sha256"] == simulated["model_sha256"] != sha(**{**settings, "link": []})
    assert [agent["lost"] for agent in real["agents"]] == [agent["lost"] for agent in simulated["agents"]]
    assert all(agent["lost"] and not agent["missed"] for agent in honest(real))
    attackers_lose = any(agent["lost"] for agent in real["agents"] if agent["role"] == "byzantine")
    assert attackers_lose == (knowledge == "local")
