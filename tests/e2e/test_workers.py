"""Many agents on each rank of gloo."""

import time
from pathlib import Path

import pytest
from harness import ENDLESS, first_rounds, flags, honest, journal, plugin, replayed, run_blobs, run_inproc, sha

from agent.runtime import checkpoints
from agent.runtime.recorder import Recorder
from byzmesh import BadInput, RunFailed, report, resume
from byzmesh.runlog.records import RunFolder

TEN = {"byz": 2, "attack": "alie", "rounds": 20}
ON_THREE = {"transport": "gloo", "workers": 3}
FAILING = """
def mine(own, inbox, ctx):
    assert (ctx.id, ctx.round) != (3, 5), "planted"
    return own
"""
DYING = """
import glob, os, time
def mine(own, inbox, ctx):
    if (ctx.id, ctx.round) == (3, 9) and not os.path.exists("died"):
        deadline = time.monotonic() + 30
        while not glob.glob("runs/*/agents/process-0-0/snapshots/0000010*") and time.monotonic() < deadline:
            time.sleep(0.01)
        os.kill(os.getpid(), 9)
    return (own + inbox.sum(dim=0)) / 4
"""
LINGERING = """
import os, signal, socket, time, psutil
def mine(own, inbox, ctx):
    if (ctx.id, ctx.round) == (3, 2):
        signal.signal(signal.SIGINT, lambda *_: {end})
        for link in psutil.Process().net_connections():
            if link.status == psutil.CONN_ESTABLISHED:
                with socket.socket(fileno=os.dup(link.fd)) as copy:
                    copy.shutdown(socket.SHUT_WR)
        time.sleep(60)
    return own
"""
STUCK = """
import time
def mine(own, inbox, ctx):
    time.sleep(60 * ((ctx.id, ctx.round) == (3, 2)))
    return own
"""


@pytest.mark.parametrize("workers", [1, 2, 3, 10])
def test_the_number_of_workers_changes_no_bit(workers):
    results, alone = run_blobs(transport="gloo", workers=workers, **TEN), run_inproc(**TEN)
    assert (results.status, results.summary["model_sha256"]) == ("finished", alone.summary["model_sha256"])
    assert len({agent["pid"] for agent in results.summary["agents"]}) == workers
    for key in ("bytes_sent", "bytes_received", "tap_bytes_sent"):
        assert [each[key] for each in results.summary["agents"]] == [each[key] for each in alone.summary["agents"]]


def test_a_run_goes_on_with_another_number_of_workers():
    folder = run_blobs(**TEN | ON_THREE | {"rounds": 10}).folder
    summary = resume(folder, 20, workers=2, quiet=True, no_report=True).summary
    assert (first_rounds(folder), len({agent["pid"] for agent in summary["agents"]})) == ([0, 10], 2)
    assert (summary["status"], summary["model_sha256"]) == ("finished", sha(**TEN))


@pytest.mark.parametrize(
    "job",
    [
        {"algorithm": "gradient-tracking:leak=0.1", "compress": "top-k:share=0.3", "link": "loss=0.2", "attack": "nan"},
        {"algorithm": "push-sum", "topology": "directed-er", "attack": "label-flip", "rule": "mean"},
        {"attack": "ipm:start=4", "churn": ["3:leave=3,join=9", "0:join=5"], "rewire": 6, "rule": "cc"},
    ],
    ids=["compressed and lossy", "directed", "churn and rewiring"],
)
def test_workers_carry_all_that_runs_in_lock_step(job):
    results = run_blobs(**TEN | job | ON_THREE)
    assert results.summary["model_sha256"] == sha(**TEN | job)
    replayed(results.folder)


def test_the_clock_ends_all_workers_in_one_round():
    results = run_blobs(duration="0.3s", eval_interval="0.3s", **TEN | ON_THREE | {"rounds": None, "eval_every": None})
    assert (results.status, [row["seconds"] for row in results.metrics]) == ("finished", [0, 0.3])


@pytest.mark.parametrize("workers", [1, 2])
def test_workers_whose_checkpoints_lie_on_either_side_of_a_point_lose_no_snapshot(workers):
    timed = {"rounds": None, "eval_every": None, "duration": "0.3s", "eval_interval": "0.1s", "checkpoint_every": 1}
    folder = RunFolder(run_blobs(agents=4, p=1, transport="gloo", workers=2, **timed).folder)
    for process_dir, seconds in zip(folder.process_dirs(), (0.199, 0.201), strict=True):
        for k in process_dir.checkpoints.rounds():
            entries = process_dir.checkpoints.read(k, range(4), checkpoints.FORMAT)
            states = {n: checkpoints.state_of(entry, "cpu") for n, entry in entries.items()}
            for state in states.values():
                state["tally"]["seconds"] = seconds
            moved = {n: checkpoints.entry_of(state) for n, state in states.items()}
            process_dir.checkpoints.write(k, moved, checkpoints.FORMAT)
    results = resume(folder.path, duration="0.4s", workers=workers, quiet=True, no_report=True)
    assert [(row["seconds"], row["honest_agents"]) for row in results.metrics] == [(k / 10, 4) for k in range(5)]
    assert results.status == "finished"


def test_a_signal_while_the_journal_is_closed_does_not_leave_it_open(monkeypatch):
    """The launcher stops a worker just as that finds out by itself that the run is lost."""
    abandon, cuts = Recorder.abandon, [KeyboardInterrupt]

    def interrupted(recorder, endings):
        if cuts:
            raise cuts.pop()
        abandon(recorder, endings)

    monkeypatch.setattr(Recorder, "abandon", interrupted)
    with pytest.raises(KeyboardInterrupt):
        run_blobs(rule=plugin(FAILING), transport="inproc", out="run")
    ends = [[line["status"] for line in journal("run", n) if line["event"] == "end"] for n in range(10)]
    assert ends == [["interrupted"]] * 3 + [["failed"]] + [["interrupted"]] * 6


def test_an_error_is_that_of_one_agent_and_not_of_its_worker_or_the_others():
    with pytest.raises(RunFailed, match=r"Agent 3 \(honest\) failed.*planted") as failure:
        run_blobs(rule=plugin(FAILING), **ON_THREE)
    statuses = [agent["status"] for agent in honest(failure.value.results.summary)]
    assert statuses == ["interrupted"] * 3 + ["failed"] + ["interrupted"] * 6


@pytest.mark.parametrize(
    ("settings", "waiting"),
    [
        ({"workers": 2}, "0"),
        ({"workers": 2, "duration": "100s", "rounds": None, "eval_every": None}, "0"),
        ({"topology": "ring", "p": None}, "[012]"),
    ],
    ids=["two workers", "by the clock", "some wait for those that wait"],
)
def test_a_worker_that_does_not_answer_fails_the_run(settings, waiting):
    with pytest.raises(RunFailed, match=f"worker {waiting} got no answer from another within the timeout"):
        run_blobs(rule=plugin(STUCK), transport="gloo", round_timeout=2, **{"agents": 4, "p": 1} | settings)


def test_a_worker_that_cannot_start_says_why(monkeypatch):
    monkeypatch.setenv("GLOO_SOCKET_IFNAME", "nosuch0")
    with pytest.raises(RunFailed, match=r"worker \d met this error: .*nosuch0"):
        run_blobs(agents=4, p=1, transport="gloo", workers=2)


def test_a_worker_that_dies_between_two_snapshots_leaves_a_run_that_replays():
    job = {"agents": 4, "p": 1, "transport": "gloo", "workers": 2, "eval_every": 5, "rule": plugin(DYING)}
    with pytest.raises(RunFailed, match="killed") as failure:
        run_blobs(**job)
    Path("died").touch()
    replayed(failure.value.results.folder)


@pytest.mark.parametrize(
    ("workers", "end", "cause"),
    [
        (2, "os.kill(os.getpid(), 9)", r"Agents 2, 3 \(honest\) killed: by SIGKILL"),
        (2, "(time.sleep(1), os._exit(7))", r"Agents 2, 3 \(honest\) failed: exit code 7"),
        (None, "os.kill(os.getpid(), 9)", r"Agent 3 \(honest\) killed: by SIGKILL"),
    ],
    ids=["killed worker", "worker that exits slowly", "killed agent"],
)
def test_a_rank_is_blamed_even_if_those_who_lost_it_end_first(workers, end, cause):
    """Its sockets close at once, and the rest of it goes only when the launcher stops the run."""
    with pytest.raises(RunFailed, match=cause) as failure:
        run_blobs(rule=plugin(LINGERING.format(end=end)), agents=4, p=1, transport="gloo", workers=workers)
    assert failure.value.results.status == "failed"


def test_a_resume_that_cannot_have_workers_is_refused_and_changes_nothing():
    folder = run_inproc(rounds=2).folder
    with pytest.raises(BadInput, match="inproc has no workers"):
        resume(folder, 4, workers=2)
    assert resume(folder, 4, quiet=True, no_report=True).summary["model_sha256"] == sha(rounds=4)


def test_a_killed_worker_fails_the_run_and_its_agents_are_seen_to_live_until_then(start):
    running = start(*flags(transport="gloo", workers=2, agents=4, p=1, rounds=ENDLESS))
    running.await_round(20, agent=2)
    with pytest.raises(BadInput, match="still going"):
        resume(running.folder)
    assert {agent["status"] for agent in report(running.folder, quiet=True).summary["agents"]} == {"running"}
    running.agent(2).kill()
    assert (running.wait(), running.summary["status"]) == (1, "failed")
    assert "The run failed. Agents 2, 3 (honest) killed" in running.output


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"workers": 2}, "zmq has no workers"),
        (ON_THREE | {"agents": 2}, "only 2 agents"),
        (ON_THREE | {"compute": "time=1ms"}, "--compute times would add up"),
    ],
)
def test_what_workers_cannot_do_is_refused(settings, message):
    with pytest.raises(BadInput, match=message):
        run_blobs(**settings)
    assert not list(Path().iterdir())


def test_a_crew_holds_no_open_file_for_each_agent():
    counting = """
import psutil
def mine(own, inbox, ctx):
    if ctx.id == 0:
        ctx.log("files", psutil.Process().num_fds())
    return own
"""
    few, many = (run_inproc(agents=n, topology="ring", rounds=1, rule=plugin(counting)).metrics[-1] for n in (4, 60))
    assert many["files"] <= few["files"] + 5


def test_ranks_with_no_link_between_them_stay_within_two_rounds(start):
    running = start(*flags(transport="gloo", agents=3, p=1, rule="none", rounds=20_000, eval_every=1))
    running.await_round(5, agent=2)
    running.agent(2).suspend()
    time.sleep(1)  # the fault itself: time enough for hundreds of rounds
    assert max(running.latest(n)["round"] for n in (0, 1)) <= running.latest(2)["round"] + 2
