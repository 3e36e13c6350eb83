import pytest
from harness import honest, run_blobs, sha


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
