"""The algorithms, compression, and directed and sampled graphs, as real processes."""

import os
import signal
from pathlib import Path

import pytest
from harness import (
    ENDLESS,
    alive,
    first_rounds,
    flags,
    honest,
    journal,
    plugin,
    run_blobs,
    run_inproc,
    until,
    untimed,
)
from worked import ROWS, settings_of

import byzmesh

# Agent 1 is slow now and then, so that those that only send to it run ahead.
HALTING = """
import time
from byzmesh.algorithms.push_sum import push_sum
from byzmesh import Profile

@Profile.of(push_sum)
def mine(agent):
    time.sleep(1.2 * (agent.id == 1 and agent.round == 20))
    yield from push_sum(agent)
"""


def outcome(results):
    return results.status, results.summary["model_sha256"], untimed(results.metrics)


@pytest.mark.parametrize("flags", ROWS)
def test_a_worked_case_has_one_hash_on_every_transport(flags):
    job = settings_of(flags)
    assert outcome(run_blobs(**job)) == outcome(run_blobs(transport="gloo", **job)) == outcome(run_inproc(**job))


@pytest.mark.parametrize(
    "settings",
    [
        {
            "topology": "directed-er",
            "p": 0.4,
            "byz": 2,
            "attack": ["ipm", "nan"],
            "compress": "qsgd",
            "link": "loss=0.2",
        },
        {"topology": "one-peer", "byz": 1, "knowledge": "local", "compress": "rand-k:share=0.1"},
        {"peers": 2, "byz": 2, "attack": "alie", "rewire": 25, "compress": "top-k:share=0.1", "link": "loss=0.1"},
    ],
    ids=["directed", "one-peer", "peers"],
)
def test_one_hash_although_agents_drift_apart(settings):
    job = settings | {"agents": 7, "algorithm": plugin(HALTING), "rounds": 70, "eval_every": 35}
    assert outcome(run_blobs(**job)) == outcome(run_blobs(transport="gloo", **job)) == outcome(run_inproc(**job))


def test_attackers_that_nobody_hears_or_that_hear_nobody_stay_in_step():
    Path("g.edges").write_text("0 1\n1 2\n2 0\n3 1\n0 4\n")
    job = {"topology": "g.edges", "directed": True, "byz_ids": [3, 4], "knowledge": "local", "attack": "gaussian"}
    job |= {"algorithm": plugin(HALTING), "rounds": 90}
    assert outcome(run_blobs(**job)) == outcome(run_inproc(**job))


def test_a_kill_and_a_resume_keep_the_bits_and_the_bytes(start):
    job = {"topology": "directed-er", "agents": 5, "byz": 1, "algorithm": "gradient-tracking:leak=0.1", "rounds": 300}
    job |= {"compress": "top-k:share=0.1", "checkpoint_every": 7, "link": "loss=0.1,delay=2ms"}
    running = start(*flags(**job))
    running.await_round(40)
    family = running.family()
    os.kill(running.process.pid, signal.SIGKILL)
    running.wait()
    until(lambda: not any(map(alive, family)))
    assert outcome(byzmesh.resume(running.folder, quiet=True, no_report=True)) == outcome(run_inproc(**job))
    assert 0 < first_rounds(running.folder)[-1] < 300


@pytest.mark.parametrize("attack", ["garbage", "replay"])
def test_protocol_faults_under_compression(attack):
    job = {
        "agents": 4,
        "p": 1,
        "byz_ids": [3],
        "compress": "top-k:share=0.1",
        "round_timeout": 2,
        "checkpoint_every": 0,
    }
    summary = run_blobs(attack=attack, **job).summary
    assert summary["status"] == "finished"
    assert all(agent["rejected"]["3"] and set(agent["missed"]) <= {"3"} for agent in honest(summary))


def test_copies_recover_after_a_restart_by_the_way_back(start):
    job = {"topology": "directed-ring", "agents": 3, "compress": "top-k:share=0.1", "link": "delay=4ms"}
    running = start(*flags(rounds=ENDLESS, eval_every=25, round_timeout=2, **job))
    running.await_round(125, agent=1)
    running.agent(1).kill()
    start("agent", running.folder / "agents" / "1", out=False)

    def steady(n):
        """Both ends of the restarted agent's links have missed messages, and then none for 50 rounds."""
        tallies = [record["tally"]["missed"] for record in journal(running.folder, n) if "snapshot" in record][-3:]
        return tallies[0] and tallies[0] == tallies[-1]

    running.when(lambda: steady(1) and steady(2))
