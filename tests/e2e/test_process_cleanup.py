"""No process outlives its run."""

import fcntl
import os
import signal
import subprocess
import sys
import termios
from contextlib import suppress

import psutil
import pytest
from harness import ENDLESS, alive, flags, run_blobs, until

from launcher.engines import children

pytestmark = pytest.mark.cold


def test_ctrl_c_leaves_a_readable_run_and_no_process(start):
    running = start(*flags(byz=2, rounds=ENDLESS, eval_every=100, report=True))
    running.await_round(200)
    family = running.family()
    os.killpg(running.process.pid, signal.SIGINT)
    check_interrupted(running)
    assert not any(map(alive, family))


def test_so_does_a_closed_terminal(start):
    window, terminal = os.openpty()

    def attach():
        fcntl.ioctl(terminal, termios.TIOCSCTTY, 0)
        os.dup2(terminal, 1)
        os.dup2(terminal, 2)
        signal.signal(signal.SIGHUP, signal.SIG_DFL)  # the tests themselves may run under nohup

    running = start(*flags(byz=2, rounds=ENDLESS, eval_every=100, transport="inproc", report=True), preexec_fn=attach)
    os.close(terminal)
    with os.fdopen(window, "rb", buffering=0) as screen:
        os.set_blocking(window, False)
        running.when(lambda: not screen.read(2**16) and running.latest(0)["round"] >= 200)
    check_interrupted(running)


def check_interrupted(running):
    assert running.wait() == 130
    assert (running.summary["status"], len(running.summary["covers"])) == ("interrupted", 8)
    assert running.summary["round"] >= 100
    assert all((running.folder / name).stat().st_size for name in ("report.html", "metrics.csv", "model.pt"))
    assert "Traceback" not in running.output


def test_no_process_outlives_a_killed_launcher(start):
    running = start(*flags(byz=2, rounds=ENDLESS, eval_every=100))
    running.await_round(100)
    running.agent(0).suspend()
    family = running.family()
    assert len(family) == 12
    running.process.kill()
    until(lambda: not any(map(alive, family)), 20)


def test_a_scripts_runs_share_a_fork_server_that_ends_when_it_is_left_idle(monkeypatch):
    def servers():
        found = []
        for child in psutil.Process().children():
            with suppress(psutil.NoSuchProcess):  # it may end at any moment
                if "engines.forkserver" in str(child.cmdline()):
                    found.append(child)
        return found

    run_blobs(agents=2, rounds=2)
    children.warm_up()
    (first,) = servers()
    monkeypatch.setattr(children, "SPARE_SECONDS", 0.0)
    monkeypatch.setenv("SERVER", str(first.pid))
    results = run_blobs(agents=2, rounds=2, rule=lambda own: own * 0 + (os.getppid() == int(os.environ["SERVER"])))
    assert results.state_dict()["bias"].tolist() == [1] * 6
    until(lambda: not servers(), 20)


def test_a_kept_fork_server_outlasts_the_folder_that_it_was_started_in(monkeypatch, tmp_path):
    monkeypatch.syspath_prepend(tmp_path)  # so that the first run starts a server of its own
    (gone := tmp_path / "gone").mkdir()
    monkeypatch.chdir(gone)
    run_blobs(agents=2, rounds=2, out=tmp_path / "first")
    monkeypatch.chdir(tmp_path)
    gone.rmdir()
    assert run_blobs(agents=2, rounds=2, optimizer="adam").status == "finished"


def test_the_portable_tie_to_a_parent():
    child = "import os, time, byzmesh.core.libc as f; f.watch_parent(os.getppid()); print(flush=True); time.sleep(60)"
    parent = f"import subprocess, sys; subprocess.run([sys.executable, '-c', {child!r}])"
    with psutil.Popen([sys.executable, "-c", parent], stdout=subprocess.PIPE) as process:
        process.stdout.readline()
        (orphan,) = process.children()
        process.kill()
    until(lambda: not alive(orphan), 20)
