"""The policies, the clock, churn and replay, with real processes."""

import json

import pytest
from harness import EIGHT, alive, flags, honest, launch, plugin, replayed, run_blobs, sha, until

from byzmesh import BadInput, resume

FOUR = {"agents": 4, "p": 1, "byz_ids": 3}
PACED = {"compute": "time=4ms,jitter=2ms", "round_timeout": 1, "eval_every": 50}
LIAR = """
import byzmesh
@byzmesh.Traits(sees="victim", on_wire=True)
def mine(ctx):
    for k in (ctx.rounds + 5, ctx.round + 7, ctx.round + 7, ctx.rounds - 2):
        ctx.wire.send(ctx.wire.frame(k, torch.full_like(ctx.model, k)))
"""
# An asynchronous agent waits for nobody, and could play all its rounds before a liar has sent anything.
UNTIL_THE_LAST_LIES = """
import time
def patient(own, inbox, ctx):
    if not all(inbox[ctx.senders.index(liar), 0] == ctx.rounds - 2 for liar in (3, 4)):
        time.sleep(0.03 * ctx.round)
    return inbox.mean(0)
"""


def test_two_async_runs_of_one_seed_differ_and_each_replays():
    job = FOUR | {"sync": "async", "compute": ["time=2ms,jitter=2ms", "0:time=5ms"], "link": "delay=1ms,loss=0.1"}
    first, second = run_blobs(**job), run_blobs(**job)
    assert first.summary["model_sha256"] != second.summary["model_sha256"]
    assert (first.status, first.summary["clock"], first.summary["seconds"] > 40 * 0.003) == (
        "finished",
        "measured",
        True,
    )
    replayed(first.folder)
    done = launch("replay", second.folder, "--out", "again", "--json", "--no-report")
    assert json.loads(done.stdout)["model_sha256"] == second.summary["model_sha256"]


@pytest.mark.parametrize("transport", ["zmq", "gloo"])
def test_scheduled_churn_has_one_hash(transport):
    job = EIGHT | {"churn": ["3:leave=10,join=25", "0:join=8", "2:leave=5,join=30", "7:leave=17"], "attack": "alie"}
    summary = run_blobs(transport=transport, **job).summary
    assert (summary["status"], summary["model_sha256"]) == ("finished", sha(**job))


def test_the_parts_of_a_split_graph_stay_in_step():
    job = {"agents": 3, "topology": "star", "churn": "0:leave=2,join=150", "rounds": 160}
    summary = run_blobs(compute="1:time=10ms", round_timeout=1, **job).summary
    assert (summary["status"], summary["model_sha256"]) == ("finished", sha(**job))


@pytest.mark.parametrize(
    ("transport", "sync"), [("zmq", "full"), ("zmq", "quorum"), ("gloo", "full"), ("inproc", "full")]
)
def test_the_clock_ends_a_run(transport, sync):
    job = FOUR | {"rounds": None, "eval_every": None, "duration": "0.4s", "eval_interval": "0.2s"}
    results = run_blobs(transport=transport, sync=sync, **job)
    assert (results.status, results.summary["clock"]) == ("finished", "measured")
    assert [row["seconds"] for row in results.metrics] == [0, 0.2, 0.4]
    replayed(results.folder)


@pytest.mark.parametrize("sync", ["quorum:missing=1", "stale:rounds=2", "async"])
def test_peers_that_lie_about_their_round_make_nobody_jump(sync):
    rule = plugin(UNTIL_THE_LAST_LIES, "patient") if sync == "async" else "mean"
    job = {"agents": 5, "p": 1, "byz_ids": "3,4", "tolerance": 0, "rule": rule, "rounds": 60}
    results = run_blobs(sync=sync, attack=plugin(LIAR), **job)
    assert [agent["steps"] for agent in honest(results.summary)] == [60] * 3
    for agent in honest(results.summary):
        assert {"future", "repeated"} <= agent["reasons"]["3"].keys() & agent["reasons"]["4"].keys()
    replayed(results.folder)


@pytest.mark.parametrize(("sync", "compress"), [("full", "top-k:share=0.3"), ("stale:rounds=2", "none")])
def test_a_run_with_a_stopped_and_a_killed_agent_replays(start, sync, compress):
    running = start(*flags(sync=sync, compress=compress, agents=6, p=1, byz_ids=5, rounds=300, **PACED))
    running.await_round(50, agent=1)
    running.agent(1).suspend()
    running.await_round(150)
    running.agent(1).resume()
    running.agent(2).kill()
    assert (running.wait(), running.summary["status"]) == (0, "degraded")
    assert running.summary["agents"][0]["missed"].keys() >= {"1"}
    replayed(running.folder)


def test_an_async_run_goes_on_after_a_kill_from_each_agents_own_round(start):
    job = FOUR | {"sync": "async", "checkpoint_every": 10, "eval_every": 50, "rounds": 150}
    running = start(*flags(compute="time=2ms", **job), "--compute", "0:time=10ms")
    running.await_round(150, agent=1)
    family = running.family()
    running.end()
    until(lambda: not any(map(alive, family)))
    results = resume(running.folder, quiet=True, no_report=True)
    assert (results.status, [row["honest_agents"] for row in results.metrics]) == ("finished", [3] * 4)
    replayed(results.folder)


def test_a_timed_run_that_went_on_without_an_agent_is_not_patched_by_a_resume(start):
    running = start(*flags(sync="async", agents=3, p=1, compute="time=20ms", duration="4s", rounds=1000))
    running.await_round(5, agent=1)
    running.agent(1).kill()
    assert (running.wait(), running.summary["status"]) == (0, "degraded")
    with pytest.raises(BadInput, match=r"Agent 1 stopped long before the others.* --rewind"):
        resume(running.folder, quiet=True)
