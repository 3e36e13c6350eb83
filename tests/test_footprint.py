"""What agents and the reader ask of the machine, and what they leave alone. Nothing here is timed."""

import os
import shutil
import subprocess
import sys
import threading
from contextlib import closing
from dataclasses import replace
from types import SimpleNamespace

import psutil
import pytest
import torch
from harness import BLOBS, ENDLESS, SECONDS, flags, run_blobs, until
from mesh import mesh

from agent.runtime import recorder
from agent.runtime.checkpoints import Saver
from agent.runtime.journal import Journal
from byzmesh.runlog.records.agent_dir import AgentDir
from byzmesh.runlog.records.journals import parse

linux = pytest.mark.skipif(sys.platform != "linux", reason="scheduling classes are Linux's")


def standing():
    return os.sched_getscheduler(0), psutil.Process().nice()


AT_FIRST = standing() if sys.platform == "linux" else None
"""Read before any test runs, since one of them might change it."""


def policies(process):
    return {os.sched_getscheduler(thread.id) for thread in process.threads()}


@linux
@pytest.mark.parametrize(("chosen", "of_agents"), [("SCHED_OTHER", "SCHED_BATCH"), ("SCHED_IDLE", "SCHED_IDLE")])
def test_agents_wait_their_turn_unless_the_user_chose_a_policy(chosen, of_agents):
    program = (
        f"import os; os.sched_setscheduler(0, os.{chosen}, os.sched_param(0)); "
        "from byzmesh.core.libc import schedule_as; schedule_as('SCHED_BATCH'); print(os.sched_getscheduler(0))"
    )
    assert int(subprocess.check_output([sys.executable, "-c", program], timeout=SECONDS)) == getattr(os, of_agents)


@linux
def test_every_thread_of_an_agent_is_batched_and_the_reader_is_idle(start):
    if AT_FIRST[0] != os.SCHED_OTHER:
        pytest.skip("these tests were started under a policy of their own")
    running = start(*flags(agents=2, rounds=ENDLESS, eval_every=500, link="delay=2ms"))
    running.reach(1)
    assert policies(running.agent(0)) == {os.SCHED_BATCH}
    reader = running.when(lambda: [path.read_text() for path in running.folder.glob("gather*/pid")])
    until(lambda: os.sched_getscheduler(int(reader[0])) == os.SCHED_IDLE)
    assert os.sched_getscheduler(running.process.pid) == os.SCHED_OTHER


@linux
@pytest.mark.parametrize("transport", ["inproc", "zmq"])
def test_a_users_script_keeps_its_policy_and_priority(transport):
    run_blobs(transport=transport, agents=2, p=1)
    assert standing() == AT_FIRST


@pytest.mark.parametrize(("slack", "rounds"), [(1, [1, 3, 5, 7, 9]), (3, [1, 7])])
def test_progress_is_written_for_the_first_round_and_then_less_often_in_a_crowd(
    tmp_path, monkeypatch, slowdown, rounds
):
    clock = SimpleNamespace(now=0.0)
    monkeypatch.setattr(recorder, "time", SimpleNamespace(perf_counter=lambda: clock.now))
    with mesh() as configs:
        config = replace(configs[0][0], network=replace(configs[0][0].network, slowdown=slowdown))
    with closing(Journal(AgentDir(tmp_path).journal)) as journal:
        writer = recorder.Recorder(config, AgentDir(tmp_path), journal)
        for k in range(10):
            clock.now += 0.5
            writer.record(k, {}, dict)
    lines = parse(AgentDir(tmp_path).journal.read_bytes())
    assert [line["round"] for line in lines if line["event"] == "progress"] == rounds


def test_old_checkpoints_go_and_their_folder_may_be_deleted_meanwhile(tmp_path):
    series = AgentDir(tmp_path).checkpoints
    with mesh(checkpoint_every=100) as configs, closing(Saver(series, configs[0][0])) as saver:
        for k in range(1, 8):
            saver.save(k, {"model": torch.zeros(2)})
            saver.settle()
            if k == 2:
                shutil.rmtree(series.path)
    assert series.rounds() == [5, 6, 7]


def test_a_run_leaves_no_thread_in_a_users_script():
    before = set(threading.enumerate())
    run_blobs(transport="inproc")
    until(lambda: set(threading.enumerate()) <= before, 10)


def test_exit_does_not_wait_for_a_disk_that_hangs():
    program = f"""
import os, threading, launcher
from agent.runtime import checkpoints
checkpoints.SYNC_SECONDS, os.fsync = 0, lambda descriptor: threading.Event().wait()
print(launcher.run(launcher.Experiment(**{BLOBS!r}, transport="inproc", no_report=True)).status)
"""
    printed = subprocess.check_output([sys.executable, "-c", program], text=True, timeout=SECONDS)
    assert printed.splitlines()[-1] == "finished"
