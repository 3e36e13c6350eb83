"""What agents and the reader ask of the machine, and what they leave alone. Nothing here is timed."""

import os
import subprocess
import sys
from contextlib import closing
from dataclasses import replace
from types import SimpleNamespace

import psutil
import pytest
from harness import ENDLESS, SECONDS, flags, run_blobs, until
from mesh import mesh

from agent import recorder
from agent.bundle import Home
from agent.journal import Journal, parse

linux = pytest.mark.skipif(sys.platform != "linux", reason="scheduling classes are Linux's")


def policies(process):
    return {os.sched_getscheduler(thread.id) for thread in process.threads()}


@linux
@pytest.mark.parametrize(("chosen", "of_agents"), [("SCHED_OTHER", "SCHED_BATCH"), ("SCHED_IDLE", "SCHED_IDLE")])
def test_agents_wait_their_turn_unless_the_user_chose_a_policy(chosen, of_agents):
    program = (
        f"import os; os.sched_setscheduler(0, os.{chosen}, os.sched_param(0)); from agent.libc import schedule_as; "
        "schedule_as('SCHED_BATCH'); print(os.sched_getscheduler(0))"
    )
    assert int(subprocess.check_output([sys.executable, "-c", program], timeout=SECONDS)) == getattr(os, of_agents)


@linux
def test_every_thread_of_an_agent_is_batched_and_the_reader_is_idle(start):
    if os.sched_getscheduler(0) != os.SCHED_OTHER:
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
    before = os.sched_getscheduler(0), psutil.Process().nice()
    run_blobs(transport=transport, agents=2, p=1)
    assert (os.sched_getscheduler(0), psutil.Process().nice()) == before


@pytest.mark.parametrize(("slack", "rounds"), [(1, [1, 3, 5, 7, 9]), (3, [1, 7])])
def test_progress_is_written_for_the_first_round_and_then_less_often_in_a_crowd(tmp_path, monkeypatch, slack, rounds):
    clock = SimpleNamespace(now=0.0)
    monkeypatch.setattr(recorder, "time", SimpleNamespace(perf_counter=lambda: clock.now))
    with mesh() as bundles:
        bundle = replace(bundles[0][0], network=replace(bundles[0][0].network, slack=slack))
    with closing(Journal(Home(tmp_path).journal)) as journal:
        writer = recorder.Recorder(bundle, Home(tmp_path), journal)
        for k in range(10):
            clock.now += 0.5
            writer.record(k, {}, dict)
    lines = parse(Home(tmp_path).journal.read_bytes())
    assert [line["round"] for line in lines if line["event"] == "progress"] == rounds


def test_a_process_forked_after_a_checkpoint_can_sync_its_own(tmp_path):
    program = """
import os, signal, torch
from types import SimpleNamespace as Fields
from pathlib import Path
from agent.bundle import Home
from agent.checkpoints import Saver

def save(name):
    Path(name).mkdir()
    series = Home(Path(name)).checkpoints
    saver = Saver(series, Fields(network=Fields(reach=0), checkpoint_every=1))
    for k in range(1, 7):
        saver.save(k, {"model": torch.zeros(2)})
    saver.settle()
    print(series.rounds(), flush=True)

save("parent")
if not os.fork():
    signal.alarm(60)
    save("child")
    os._exit(0)
os.wait()
"""
    printed = subprocess.check_output([sys.executable, "-c", program], text=True, timeout=SECONDS)
    assert printed.splitlines() == ["[4, 5, 6]"] * 2
