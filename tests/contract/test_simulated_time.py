"""The policies, stragglers and the time axis, by the virtual clock. Every figure here is worked out by hand."""

import json
import subprocess
import sys
from pathlib import Path

import pytest
from harness import (
    EIGHT,
    EXAMPLES,
    SECONDS,
    csv_rows,
    cut_back_and_resumed,
    extended,
    honest,
    plugin,
    replayed,
    run_inproc,
    sha,
)

from byzmesh import resume
from byzmesh.runlog.records.metrics import time_column

THREE = {"agents": 3, "topology": "complete", "rounds": 12}
STRAGGLER = ["time=10ms", "2:time=35ms"]
TIMED = {"rounds": None, "eval_every": None}
WITNESS = """
import json
def mine(own, inbox, ctx):
    if ctx.id == 0:
        with open("ages", "a") as file:
            print(json.dumps([age if valid else None for age, valid in zip(ctx.ages, ctx.valid)]), file=file)
    return own
"""


@pytest.mark.parametrize(
    ("settings", "seconds"),
    [
        ({"link": "delay=2s"}, 24),
        ({"link": "0-1:delay=1s", "compute": "time=0.5s"}, 18),
        ({"compute": STRAGGLER, "local_steps": 2}, 0.84),
        ({"link": "rate=8kbit"}, 12 * (216 + 26) / 1000),
        ({"link": "delay=1s", "compute": "time=1ms", "sync": "stale:rounds=2"}, pytest.approx(4, rel=0.05)),
        ({"link": "delay=1s", "compute": STRAGGLER, "sync": "async"}, 0.42),
    ],
)
def test_the_seconds_are_those_of_the_slowest_agent(settings, seconds):
    results = run_inproc(**THREE | settings)
    assert results.summary["seconds"] == seconds
    assert [row["seconds"] for row in results.metrics] == [0, results.summary["seconds"]]
    assert {row["clock"] for row in csv_rows(results.folder / "metrics.csv")} == {"simulated"}


@pytest.mark.parametrize(
    ("sync", "ages"),
    [
        ("full", [0] * 12),
        ("quorum:missing=1", [None] * 12),
        ("stale:rounds=2", [0, 1, 2, 2, 2, 2, 2, 2, 2, 2, 2, 2]),
        # Agent 2's round j is sent at 35·(j + 1) ms, and agent 0 ends its round k at 10·(k + 1) ms.
        ("async", [None, None, None, 3, 4, 5, 5, 6, 7, 8, 8, 9]),
    ],
)
def test_a_rule_sees_how_old_the_stragglers_row_is(sync, ages):
    summary = run_inproc(sync=sync, compute=STRAGGLER, rule=plugin(WITNESS), **THREE).summary
    assert [json.loads(line)[1] for line in Path("ages").read_text().splitlines()] == ages
    assert summary["agents"][0]["oldest"] == max(age or 0 for age in ages)


@pytest.mark.parametrize("sync", ["full", "stale:rounds=0", "quorum:missing=0"])
def test_in_lock_step_time_changes_no_bit(sync):
    job = EIGHT | {"attack": "alie", "rounds": 10, "link": "loss=0.2"}
    assert sha(
        **job | {"sync": sync, "compute": "time=5ms,jitter=5ms", "link": "loss=0.2,delay=3ms,jitter=2ms"}
    ) == sha(**job)


def test_with_equal_steps_and_no_delay_async_is_full():
    assert sha(sync="async", compute="time=1s", **THREE) == sha(**THREE)


@pytest.mark.parametrize("sync", ["quorum", "stale:rounds=3", "async"])
def test_a_simulated_run_repeats_exactly_and_replays(sync):
    job = EIGHT | {
        "sync": sync,
        "compute": "time=5ms,jitter=4ms",
        "link": "delay=9ms,jitter=8ms,loss=0.1",
        "rounds": 20,
    }
    first, second = run_inproc(**job), run_inproc(**job)
    assert first.metrics == second.metrics
    assert first.summary["model_sha256"] == second.summary["model_sha256"] != sha(**job | {"sync": "full"})
    replayed(first.folder)


@pytest.mark.parametrize("sync", ["quorum", "async"])
def test_attackers_do_not_lose_by_being_last(sync):
    job = EIGHT | {"sync": sync, "compute": "time=5ms,jitter=2ms", "link": "delay=2ms", "rule": "mean"}
    attacked, spared = (run_inproc(attack=attack, **job).summary for attack in ("sign-flip:scale=4", "absent"))
    assert attacked["attackers_used"] > 0.97
    assert attacked["test_accuracy"] < spared["test_accuracy"] - 0.2


def test_an_attack_that_is_seldom_used_is_noted():
    attack = plugin("def mine(ctx):\n    return -ctx.mean if ctx.round % 4 == 0 else None\n")
    summary = run_inproc(sync="quorum", attack=attack, byz_ids=[2], **THREE).summary
    assert summary["attackers_used"] == 0.25
    assert any("so the attack was weak" in note for note in summary["notes"])


def test_a_duration_evaluates_each_agents_newest_model_at_equal_times():
    job = THREE | {"sync": "async", "compute": STRAGGLER}
    results = run_inproc(**job | TIMED, duration="250ms", eval_interval="100ms")
    assert [(row["seconds"], row["round"]) for row in results.metrics] == [(0, 0), (0.1, 2), (0.2, 5), (0.25, 7)]
    assert [agent["steps"] for agent in results.summary["agents"]] == [25, 25, 7]
    assert results.metrics[1]["bytes_sent"] == 2 * 216 * (10 + 10 + 2)
    by_rounds = run_inproc(**job | {"rounds": 30, "eval_every": 5}).agent_metrics
    own = {(row["agent"], row["round"]): row["test_loss"] for row in by_rounds}
    rows = [row for row in results.agent_metrics if (row["agent"], row["round"]) in own]
    assert len(rows) == 10
    assert [row["test_loss"] for row in rows] == [own[row["agent"], row["round"]] for row in rows]
    assert results.status == "finished"
    replayed(results.folder)


def test_a_run_ends_by_the_clock_though_an_attacker_has_left_and_no_message_ever_arrives():
    job = THREE | TIMED | {"byz_ids": [2], "duration": "2s"}
    assert run_inproc(attack="absent:start=3", link="delay=99ms", **job).summary["round"] > 15
    summary = run_inproc(link="delay=1h", **job).summary
    assert (summary["status"], summary["round"], [each["missed"] for each in honest(summary)]) == (
        "finished",
        0,
        [{}, {}],
    )


def test_a_resumed_run_in_lock_step_keeps_its_bits_and_its_time():
    whole = run_inproc(
        compute="time=9ms,jitter=5ms", checkpoint_every=10, eval_every=10, byz_ids=[2], **THREE | {"rounds": 20}
    )
    assert cut_back_and_resumed(whole).metrics == [pytest.approx(row, abs=1e-5) for row in whole.metrics]


@pytest.mark.parametrize("sync", ["full", "quorum", "stale:rounds=2", "async"])
@pytest.mark.parametrize("timed", [False, True], ids=["rounds", "duration"])
def test_an_extended_run_goes_on_from_its_checkpoints_and_replays(sync, timed):
    job = {"agents": 4, "p": 1, "byz_ids": [3], "attack": "label-flip", "rule": "cc", "momentum": 0.5}
    job |= {"sync": sync, "compute": STRAGGLER, "checkpoint_every": 4}
    if timed:
        first = run_inproc(duration="300ms", eval_interval="100ms", **job | TIMED)
        longer = resume(first.folder, duration="0.45s", quiet=True, no_report=True)
        assert [row["seconds"] for row in longer.metrics] == [0, 0.1, 0.2, 0.3, 0.4, 0.45]
    else:
        first = run_inproc(rounds=12, eval_every=4, **job)
        longer = resume(first.folder, rounds=16, quiet=True, no_report=True) if sync == "async" else extended(first, 16)
        assert [row["round"] for row in longer.metrics] == [0, 4, 8, 12, 16]
    assert (longer.status, longer.metrics[:3]) == ("finished", first.metrics[:3])
    assert longer.summary["seconds"] > first.summary["seconds"]
    replayed(longer.folder)


@pytest.mark.parametrize(("name", "time"), [("seconds", "elapsed_seconds"), ("elapsed_seconds", "seconds")])
def test_a_plugin_that_logs_seconds_keeps_that_column(name, time):
    rule = plugin(f"def mine(own, inbox, ctx):\n    ctx.log({name!r}, 7)\n    return own\n")
    last = run_inproc(rule=rule, link="delay=1s", **THREE).metrics[-1]
    assert (last[name], time_column(last), last[time]) == (7, time, 12)


def test_the_example_rule_uses_each_message_once():
    counting = f"""
import runpy
fresh_mean = runpy.run_path({str(EXAMPLES / "fresh_mean.py")!r})["fresh_mean"]
def mine(own, inbox, ctx):
    result, kept = fresh_mean(own, inbox, ctx)
    if ctx.id == 0 and ctx.valid[1] and kept[1]:
        with open("used", "a") as file:
            print(ctx.round, file=file)
    return result
"""
    run_inproc(sync="async", compute=STRAGGLER, rule=plugin(counting), **THREE)
    assert Path("used").read_text().split() == ["3", "6", "10"]


def test_a_timed_run_is_rewound_in_a_fresh_process():
    folder = run_inproc(**THREE | TIMED, compute="time=10ms", duration="50ms", checkpoint_every=2).folder
    # A launcher of processes has not imported torch by the time that it reads the checkpoints.
    script = "import sys; from launcher.api.resuming import *; f = RunFolder(sys.argv[1]); p = f.read_plan()\n"
    script += "rewind(f, p, dict.fromkeys(p.present, 4))"
    subprocess.run([sys.executable, "-c", script, folder], check=True, timeout=SECONDS)
    assert resume(folder, duration="80ms", quiet=True, no_report=True).summary["agents"][0]["steps"] == 8


@pytest.mark.parametrize("sync", ["stale", "quorum"])
def test_an_attacker_answers_a_victim_whose_messages_were_lost(sync):
    job = THREE | {"byz": 1, "attack": "constant", "knowledge": "local", "link": "loss=0.5", "rounds": 40}
    results = run_inproc(sync=sync, **job)
    assert [agent["steps"] for agent in honest(results.summary)] == [40, 40]
    replayed(results.folder)
