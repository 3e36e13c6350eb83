"""What a replay says when it cannot give a run's bits."""

import re
import shutil
from pathlib import Path

import pytest
from harness import CASES, EIGHT, STORED, journal, plugin, replayed, run_inproc

from byzmesh import BadInput, ReplayDiffers, replay, resume
from byzmesh.runlog.records import RunFolder
from byzmesh.runlog.records.traces import TraceWriter, read_traces

MOODY = """
import os
def mine(own, inbox, ctx):
    return (own + inbox.mean(0)) / 2 + 1e-6 * ("MOOD" in os.environ and (ctx.round, ctx.id) == (7, 3))
"""
ASYNC = EIGHT | {"sync": "async", "compute": "time=5ms,jitter=4ms", "rounds": 12}


def contents(folder):
    return {path: path.read_bytes() for path in folder.rglob("*") if path.is_file()}


@pytest.mark.parametrize("settings", [{}, ASYNC], ids=["full", "async"])
def test_the_first_round_and_agent_that_differ_are_named(monkeypatch, settings):
    folder = run_inproc(rule=plugin(MOODY), **settings).folder
    Path("mine.py").unlink()
    before = contents(folder)
    replayed(folder)
    monkeypatch.setenv("MOOD", "1")
    with pytest.raises(
        ReplayDiffers, match=r"first differs from the run in round 7 at agent 3\. After round .* apart"
    ) as caught:
        replay(folder, "again", quiet=True)
    assert (caught.value.round, caught.value.agent) == (7, 3)
    assert not list(Path("again").rglob("*.jsonl"))
    assert contents(folder) == before


def test_another_message_than_the_one_used_gives_other_bits():
    folder = RunFolder(run_inproc(rule="mean", **ASYNC).folder)
    trace = read_traces(path := folder.agent_dir(4).traces.at(0), 4)[4]
    writer = TraceWriter(path, trace.rounds, 0, eager=True)
    for k, fingerprint, lags in trace.steps:
        lags = [None] * len(folder.read_plan().agents[4].weights) if k == 9 else lags
        writer.step(k, [4], [fingerprint], {} if lags is None else {4: lags})
    writer.close()
    with pytest.raises(ReplayDiffers, match="round 9 at agent 4"):
        replay(folder.path, quiet=True)


@pytest.mark.parametrize(
    ("damage", "error", "message"),
    [
        (lambda path: path.unlink(), BadInput, "Copy the whole folder of agent 4"),
        (lambda path: path.write_bytes(b"\xc1 no trace"), BadInput, "is damaged"),
        (lambda path: path.write_bytes(path.read_bytes()[:60]), BadInput, "trace of agent 4 ends before round 12"),
        (lambda path: path.write_bytes(b"\x81\xa6format\x02"), BadInput, "Upgrade byzmesh"),
    ],
)
def test_a_damaged_trace_is_named(damage, error, message):
    damage((folder := run_inproc(**ASYNC).folder) / "agents/4/traces/0000000.msgpack")
    with pytest.raises(error, match=message):
        replay(folder, quiet=True)


def test_a_lost_journal_of_an_earlier_launch_is_named():
    folder = run_inproc(rounds=10).folder
    (folder / "agents/process-0-0/journal.jsonl").unlink()
    resume(folder, rounds=20, quiet=True, no_report=True)
    with pytest.raises(BadInput, match="do not tell how agent 0 got to round 10"):
        replay(folder, quiet=True)


def test_an_attacker_that_went_on_without_its_state_does_so_in_the_replay():
    job = {"agents": 7, "byz": 2, "placement": "random", "attack": "dissensus:scale=search", "partition": "iid"}
    job |= {"sync": "quorum:missing=1", "link": "loss=0.2", "compute": ["time=2ms,jitter=1ms", "0:time=7ms"]}
    job |= {"duration": "40ms", "eval_interval": "10ms", "rounds": None, "eval_every": None, "checkpoint_every": 4}
    folder = run_inproc(seed=148, batch_size=8, lr=0.1, rule="ios", **job).folder
    summary = resume(folder, duration="60ms", quiet=True, no_report=True).summary
    attackers = [agent["id"] for agent in summary["agents"] if agent["role"] == "byzantine"]
    assert any("afresh" in line for n in attackers for line in journal(folder, n))
    replayed(folder)


def test_a_replay_overwrites_nothing():
    folder = run_inproc(rounds=1).folder
    with pytest.raises(BadInput, match="already holds a run"):
        replay(folder, folder)


@pytest.mark.parametrize("extend", [False, True])
def test_a_run_of_an_earlier_version_holds_no_record_and_no_time(extend):
    folder = shutil.copytree(STORED / "format-1", Path("run"))
    if extend:
        summary = resume(folder, rounds=12, data_dir=CASES, quiet=True, no_report=True).summary
        assert (summary["seconds"], summary["clock"]) == (None, None)
    with pytest.raises(BadInput, match="holds no record of which messages"):
        replay(folder, "again", data_dir=CASES)
    assert not Path("again").exists()


def test_in_lock_step_a_round_without_a_miss_takes_three_bytes_at_most():
    job = EIGHT | {"rounds": 200, "eval_every": 200, "link": "loss=0.1"}
    apart, together = run_inproc(compute="time=1ms", **job).folder, run_inproc(**job).folder
    assert max(path.stat().st_size for path in apart.glob("agents/*/traces/*")) <= 30 + 3 * 200
    assert (together / "agents/process-0-0/trace.msgpack").stat().st_size <= 50 + (3 * 8 + 8) * 200


@pytest.mark.parametrize(
    ("damage", "message"),
    [
        (lambda path: path.unlink(), "trace.msgpack is missing"),
        (lambda path: path.write_bytes(path.read_bytes()[:200]), "ends before round 20"),
    ],
)
def test_a_damaged_trace_of_a_process_is_named(damage, message):
    damage((folder := run_inproc(**EIGHT).folder) / "agents/process-0-0/trace.msgpack")
    with pytest.raises(BadInput, match=message):
        replay(folder, quiet=True)


def test_a_run_that_another_version_rounded_names_it_and_says_how_far_apart_the_models_are():
    with pytest.raises(ReplayDiffers, match=r"made by byzmesh 0\.2\.0 .* This is byzmesh") as caught:
        replay(STORED / "format-3-defaults", "again", data_dir=CASES, quiet=True)
    share, largest = re.search(
        r"After round 10 the models are (\S+) of their length apart, and (\S+) in", str(caught.value)
    ).groups()
    assert 0 < float(share) < 1e-5
    assert 0 < float(largest) < 1e-5
