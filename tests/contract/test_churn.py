"""Agents that leave and join."""

import numpy as np
import pytest
from components import FIRST_STEP_ONLY
from harness import EIGHT, extended, plugin, replayed, run_inproc

from agent.runtime import checkpoints
from byzmesh.runlog.records import RunFolder

EVERY_ROUND = {"eval_every": 1, "rounds": 6}


def models(results, k):
    """Read from the checkpoints, which those who are away write too."""
    found = checkpoints.stored(RunFolder(results.folder), k, range(len(results.summary["agents"])))
    return {n: arrays["model"] for n, (arrays, _) in found.items() if "model" in arrays}


def gossip(**settings):
    return run_inproc(**EVERY_ROUND | {"schedule": plugin(FIRST_STEP_ONLY), "checkpoint_every": 1} | settings)


def test_metrics_cover_those_present_and_say_how_many():
    results = run_inproc(agents=4, p=1, churn=["3:leave=2,join=4", "1:join=1", "0:leave=5"], **EVERY_ROUND)
    assert [row["honest_agents"] for row in results.metrics] == [3, 3, 4, 3, 3, 4, 3]
    assert (results.status, results.summary["covers"], results.summary["notes"]) == ("finished", [1, 2, 3], [])
    assert [agent["steps"] for agent in results.summary["agents"]] == [5, 5, 6, 4]


def test_weights_follow_who_is_present():
    results = gossip(agents=4, topology="ring", churn="3:leave=2", rounds=3)
    before, after = models(results, 2), models(results, 3)
    metropolis = np.array([[2, 1, 0, 0], [1, 1, 1, 0], [0, 1, 2, 0], [0, 0, 0, 3]]) / 3
    np.testing.assert_allclose(list(after.values()), metropolis @ list(before.values()), atol=1e-7)


def test_a_joiner_starts_from_the_aggregate_of_its_neighbours():
    results = gossip(agents=5, topology="ring", churn="0:leave=1,join=3", rounds=3)
    before = models(results, 2)
    assert not np.allclose(before[1], before[4])
    np.testing.assert_allclose(models(results, 3)[0], (before[1] + before[4]) / 2, atol=1e-7)


def test_a_joiner_never_takes_one_peers_word():
    results = gossip(agents=4, topology="star", churn="1:leave=1,join=3", rounds=3)
    before = models(results, 2)
    np.testing.assert_allclose(models(results, 3)[1], (before[0] + before[1]) / 2, atol=1e-7)


@pytest.mark.parametrize("rule", ["tm", "ios", "scc", "krum", "mean"])
def test_attackers_reach_a_joiner_and_its_rule_defends_it(rule):
    job = {"agents": 7, "p": 1, "byz_ids": "5,6", "attack": "huge:value=1e3", "rounds": 3}
    joined = models(gossip(rule=rule, churn="0:join=3", **job), 3)[0]
    assert (abs(joined).max() > 100) == (rule == "mean")


def test_an_agent_that_trains_alone_keeps_its_model():
    results = gossip(agents=3, p=1, rule="none", churn="0:leave=1,join=3", rounds=3)
    np.testing.assert_array_equal(models(results, 3)[0], models(results, 1)[0])


def test_a_graph_that_was_split_comes_together_again():
    results = gossip(agents=4, topology="star", churn="0:leave=1,join=5", rounds=60, eval_every=5, checkpoint_every=0)
    errors = [row["consensus_error"] for row in results.metrics]
    assert (results.status, errors[-1] < 1e-6 * errors[1]) == ("finished", True)


@pytest.mark.parametrize(
    "settings",
    [
        {"attack": "ipm", "knowledge": "local", "rule": "cc", "diagnostics": True},
        {"compress": "top-k:share=0.3", "link": "loss=0.2", "algorithm": "gradient-tracking", "rule": "ios"},
        {"peers": 2, "attack": "label-flip"},
        {"rewire": 3, "compute": "time=1ms"},
    ],
    ids=str,
)
def test_a_run_with_churn_resumes_to_its_bits_and_replays(settings):
    job = EIGHT | settings | {"churn": ["leave=0.2,away=3", "2:leave=4,join=8", "0:leave=3,join=6"], "tolerance": 1}
    whole, resumed = run_inproc(**job, rounds=12), extended(run_inproc(**job, rounds=5), 12)
    assert (resumed.status, resumed.summary["model_sha256"]) == ("finished", whole.summary["model_sha256"])
    replayed(resumed.folder)


@pytest.mark.parametrize("sync", ["quorum", "stale:rounds=2", "async"])
def test_outside_lock_step_a_joiner_waits_for_its_neighbours_and_is_attacked(sync):
    job = {"agents": 6, "p": 1, "byz_ids": [5], "compute": "time=10ms", "rounds": 30, "eval_every": 10}
    results = run_inproc(sync=sync, churn=["0:join=20", "1:leave=5,join=15"], **job)
    joiner = results.summary["agents"][0]
    assert [row["honest_agents"] for row in results.metrics] == [4, 3, 4, 5]
    assert (joiner["steps"], joiner["used"]["5"], joiner["seconds"]) == (10, 10, pytest.approx(0.3, abs=0.02))
    replayed(results.folder)


def test_a_joiner_that_hears_only_an_attacker_does_not_take_its_word():
    churn = [f"0:leave={k},join={k + 1}" for k in range(2, 38, 3)]
    job = {"agents": 5, "p": 1, "byz_ids": [4], "attack": "huge:value=1e6", "rule": "tm", "link": "loss=0.3"}
    assert max(row["test_loss"] for row in run_inproc(churn=churn, eval_every=1, **job).metrics) < 2


@pytest.mark.parametrize(("sync", "duration"), [("async", None), ("stale", None), ("quorum:missing=1", 0.03)])
def test_an_attacker_whose_neighbours_are_all_away_holds_nobody_up(sync, duration):
    job = {"agents": 6, "topology": "ring", "byz_ids": [5], "attack": "alie", "rounds": 30, "sync": sync}
    job |= {"duration": duration, "rounds": None, "eval_every": None} if duration else {}
    results = run_inproc(churn=["0:leave=7,join=10", "4:leave=6", "1:leave=9,join=12"], **job)
    assert (results.status, results.metrics[-1]["honest_agents"]) == ("finished", 4)
    assert min(results.summary["agents"][n]["steps"] for n in (0, 1)) >= 20
    replayed(results.folder)


@pytest.mark.parametrize("byz_ids", [[], [1]])
def test_an_agent_that_is_gone_with_all_its_neighbours_lets_the_time_run_out(byz_ids):
    job = {"agents": 6, "topology": "ring", "sync": "async", "compute": "time=5ms", "rounds": None, "eval_every": None}
    churn = [f"{n}:leave={5 * (n > 0)}" for n in range(4) if n not in byz_ids]
    summary = run_inproc(churn=churn, duration=0.1, byz_ids=byz_ids, **job).summary
    assert [summary["agents"][n]["steps"] for n in (0, 2, 3, 4, 5)] == [0, 5, 5, 20, 20]


def test_a_joiner_that_used_a_message_from_ahead_replays():
    job = {"agents": 6, "seed": 23, "topology": "directed-ring", "sync": "quorum:missing=1", "rule": "balance"}
    job |= {"algorithm": "dgd", "compute": ["time=5ms", "3:time=20ms"], "link": "delay=30ms,jitter=10ms,loss=0.1"}
    replayed(run_inproc(churn="5:leave=2,join=3", rounds=30, **job).folder)


@pytest.mark.parametrize("sync", ["full", "async"])
def test_the_spectral_attack_has_something_to_tell_a_joiner(sync):
    job = {"agents": 6, "p": 1, "byz_ids": [3], "attack": "spectral", "rounds": 12, "sync": sync}
    assert run_inproc(churn=["2:leave=3,join=6", "1:join=9"], **job).status == "finished"


def test_time_does_not_run_backwards_when_a_straggler_leaves():
    job = {"agents": 4, "p": 1, "sync": "async", "compute": ["time=5ms", "3:time=20ms"], "rounds": 15, "eval_every": 5}
    assert [row["seconds"] for row in run_inproc(churn="3:leave=7", **job).metrics] == [0, 0.1, 0.14, 0.14]


def test_under_stale_an_agent_that_is_away_leaves_no_straggler_behind():
    job = {"agents": 6, "topology": "star", "sync": "stale", "compute": ["time=5ms", "2:time=20ms"], "rounds": 20}
    summary = run_inproc(churn="0:leave=2,join=15", **job).summary
    assert (summary["status"], summary["agents"][2]["steps"]) == ("finished", 20)
