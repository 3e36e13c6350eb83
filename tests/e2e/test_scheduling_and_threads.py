"""What agents and the reader ask of the machine, and what they leave alone. Nothing here is timed."""

import os
import subprocess
import sys
import threading

import psutil
import pytest
from harness import BLOBS, ENDLESS, SECONDS, flags, run_blobs, until

linux = pytest.mark.skipif(sys.platform != "linux", reason="scheduling classes are Linux's")


def scheduling():
    return os.sched_getscheduler(0), psutil.Process().nice()


AT_FIRST = scheduling() if sys.platform == "linux" else None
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
@pytest.mark.cold
def test_every_thread_of_an_agent_is_batched_and_the_reader_is_idle(start):
    if AT_FIRST[0] != os.SCHED_OTHER:
        pytest.skip("these tests were started under a policy of their own")
    running = start(*flags(agents=2, rounds=ENDLESS, eval_every=500, link="delay=2ms"))
    running.await_round(1)
    assert policies(running.agent(0)) == {os.SCHED_BATCH}
    reader = running.when(lambda: [path.read_text() for path in running.folder.glob("gather*/pid")])
    until(lambda: os.sched_getscheduler(int(reader[0])) == os.SCHED_IDLE)
    assert os.sched_getscheduler(running.process.pid) == os.SCHED_OTHER


@linux
@pytest.mark.parametrize("transport", ["inproc", "zmq"])
def test_a_users_script_keeps_its_policy_and_priority(transport):
    run_blobs(transport=transport, agents=2, p=1)
    assert scheduling() == AT_FIRST


def test_a_run_leaves_no_thread_in_a_users_script():
    before = set(threading.enumerate())
    run_blobs(transport="inproc")
    until(lambda: set(threading.enumerate()) <= before, 10)


def test_a_blas_that_a_script_loads_between_its_runs_gets_one_thread_too():
    program = f"""
import byzmesh, threadpoolctl
def rule(own):
    print("threads", *(pool["num_threads"] for pool in threadpoolctl.threadpool_info() if pool["user_api"] == "blas"))
    return own
job = byzmesh.Experiment(**{BLOBS | {"agents": 2, "rounds": 1}!r}, transport="inproc", no_report=True, rule=rule)
byzmesh.run(job)
import scipy.linalg
byzmesh.run(job)
"""
    environment = os.environ | {"OPENBLAS_NUM_THREADS": "2"}
    printed = subprocess.check_output([sys.executable, "-c", program], text=True, timeout=SECONDS, env=environment)
    seen = [line.split()[1:] for line in printed.splitlines() if line.startswith("threads")]
    if len(seen[-1]) == len(seen[0]):
        pytest.skip("needs a SciPy that brings a BLAS of its own")
    assert set(seen[-1]) == {"1"}


def test_exit_does_not_wait_for_a_disk_that_hangs():
    program = f"""
import os, threading, byzmesh
from agent.runtime import checkpoints
checkpoints.SYNC_SECONDS, os.fsync = 0, lambda descriptor: threading.Event().wait()
print(byzmesh.run(byzmesh.Experiment(**{BLOBS!r}, transport="inproc", no_report=True)).status)
"""
    printed = subprocess.check_output([sys.executable, "-c", program], text=True, timeout=SECONDS)
    assert printed.splitlines()[-1] == "finished"
