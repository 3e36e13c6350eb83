"""Scripts that fail, pause, fork or download, and the ways to start one."""

import json
import os
import signal
import sys
from contextlib import suppress
from pathlib import Path

import psutil
import pytest
import warm
from harness import ROOT, alive, completed, launch, until
from scripts import LOOP, facts, failure, run_script, script

from launcher.planning.addresses import reserved

SMALL = ["--agents", "3", "--topology", "complete", "--no-report"]


def in_second_epoch(statement, agents="mesh.id == 1"):
    return f"{LOOP}    if epoch == 0 and {agents}:\n        {statement}\n"


@pytest.mark.parametrize("transport", ["zmq", "gloo"])
@pytest.mark.parametrize(
    ("statement", "said"),
    [
        ("raise KeyError('lost')", "KeyError: 'lost'"),
        ("sys.exit(3)", "exited with code 3"),
        ("sys.exit('no such file')", "exited: no such file"),
        ("os._exit(0)", "os._exit ended its script"),
    ],
)
def test_one_agents_failure_ends_the_run_at_once_with_its_cause(statement, said, transport):
    message, results = failure(in_second_epoch(statement), transport=transport)
    assert "Agent 1 (honest)" in message
    assert said in message
    assert not any(psutil.pid_exists(agent["pid"]) for agent in results.summary["agents"])


def test_the_others_go_on_without_an_agent_that_is_killed():
    results = run_script(in_second_epoch("os.kill(os.getpid(), 9)"), round_timeout=1)
    assert results.status == "degraded"
    assert [agent["status"] for agent in results.summary["agents"]] == ["finished", "killed", "finished"]


def test_the_first_traceback_is_shown_once_and_starts_in_the_script():
    done = launch("--script", script(in_second_epoch("1 / 0", "True")), *SMALL, "--out", "run")
    assert done.returncode == 1
    for text in (done.stderr, Path("run/agents/0/log").read_text()):
        assert text.count("    1 / 0") == text.count('File "') == 1


def test_wrong_arguments_give_argparses_own_message():
    body = "import argparse\nargparse.ArgumentParser().parse_args()"
    _, results = failure("", script=f"{script(body)} --epoch 3")
    assert "train.py: error: unrecognized arguments: --epoch 3" in results.summary["notes"][0]


@pytest.mark.parametrize(
    ("body", "said"),
    [
        ("print('alone')", "without a call of byzmesh.join()"),
        (LOOP.replace("mesh.attach(model, optimizer)", ""), "without a call of attach or mix"),
        (LOOP.replace("mesh.attach(", "if mesh.id != 1: mesh.attach("), "Agent 1 (honest) failed: The script train"),
        (LOOP.replace("optimizer.step()", "pass"), "No agent played a round"),
        ("def broken(:", "SyntaxError"),
    ],
    ids=["join", "attach", "one agent's attach", "step", "syntax"],
)
def test_a_script_that_plays_no_round_says_what_it_left_out(body, said):
    assert said in failure(body)[0]


@pytest.mark.parametrize("transport", ["zmq", "gloo"])
def test_an_early_exit_in_order_is_a_departure(transport):
    results = run_script(in_second_epoch("sys.exit()"), partition="iid", transport=transport)
    assert (results.status, [agent["rounds"] for agent in results.summary["agents"]]) == ("finished", [16, 8, 16])
    assert [row["honest_agents"] for row in results.metrics] == [3, 2]


def test_a_round_is_timed_only_if_no_script_has_ended_before_the_timing_begins():
    body = "mesh = byzmesh.join()\nfor step in range(int(sys.argv[1 + mesh.id])): mesh.mix(torch.zeros(1))"
    short, long = (run_script(script=f"{script(body)} {steps} 40", agents=2).summary for steps in (5, 30))
    assert short["ms_per_round"] is None
    assert long["ms_per_round"] > 0


def test_a_pause_longer_than_the_built_in_loops_timeouts_changes_no_bit():
    # The pause is the fault itself. Agent 0 pauses while its neighbours wait, and agent 2 while they leave.
    body = in_second_epoch("time.sleep(float(sys.argv[1]))", "mesh.id == 0")
    body += "time.sleep(float(sys.argv[1]) / 6 * (mesh.id == 2))"
    paused, plain = (run_script(script=f"{script(body)} {seconds}") for seconds in (9, 0))
    assert (paused.status, paused.summary["model_sha256"]) == ("finished", plain.summary["model_sha256"])


WORKERS = """
import subprocess
from torch.utils.data import DataLoader, TensorDataset

def main():
    global mesh
    mesh = byzmesh.join()
    data = mesh.shard(TensorDataset(X, Y))
    workers = {"num_workers": 1, "persistent_workers": True, "multiprocessing_context": sys.argv[2]}
    loader = DataLoader(data, 8, shuffle=True, **workers)
    helper = subprocess.Popen(["sleep", "600"])
    model = nn.Linear(4, 3)
    optimizer = torch.optim.SGD(model.parameters(), 0.2)
    mesh.attach(model, optimizer)
    for epoch in range(int(sys.argv[1])):
        for x, y in loader:
            optimizer.zero_grad()
            nn.functional.cross_entropy(model(x), y).backward()
            optimizer.step()
        save(pids=[helper.pid, *(each.pid for each in loader._iterator._workers)])
        print("epoch", epoch, "of agent", mesh.id)
        mesh.log(epoch=epoch)

if __name__ == "__main__":
    main()
"""


def test_a_loaders_workers_repeat_and_are_gone_afterwards():
    first = run_script(script=f"{script(WORKERS)} 2 fork", agents=2, transport="gloo")
    again = run_script(script="train.py 2 spawn", agents=2)
    assert first.summary["model_sha256"] == again.summary["model_sha256"]
    pids = [pid for results in (first, again) for each in facts(results).values() for pid in each["pids"]]
    assert len(pids) == 8
    until(lambda: not any(psutil.pid_exists(pid) and alive(psutil.Process(pid)) for pid in pids), 10)


@pytest.mark.cold
@pytest.mark.parametrize("ending", ["ctrl-c", "killed launcher", "killed while paused"])
def test_nothing_that_a_script_starts_outlives_its_run(start, ending):
    running = start("--script", f"{script(WORKERS)} 1000000 fork", "--agents", "2", "--no-report", "--follow")
    running.when(lambda: "epoch 3 of agent 0" in running.output)
    family = running.family()
    try:
        if ending == "ctrl-c":
            os.killpg(running.process.pid, signal.SIGINT)
            assert (running.wait(), running.summary["status"]) == (130, "interrupted")
            assert (running.folder / "model.pt").exists()
            assert "Traceback" not in running.output
        elif ending == "killed launcher":
            running.process.kill()
        else:
            shells = [each for each in family if each.cmdline()[0] == "sh"]
            agents = [running.agent(0), running.agent(1)]
            for shell in shells:
                shell.suspend()
            until(lambda: [each.status() for each in shells] == [psutil.STATUS_STOPPED] * 2)
            running.process.kill()
            until(lambda: not any(map(alive, agents)))
            for shell in shells:
                with suppress(psutil.NoSuchProcess):
                    shell.resume()
        until(lambda: not any(map(alive, family)), 15)
    finally:
        for process in filter(alive, family):
            process.kill()
    assert "of agent 1" not in running.output
    assert "epoch 1 of agent 1" in (running.folder / "agents/1/log").read_text()


def test_a_script_ends_as_under_python():
    body = """
    import atexit, logging.handlers, multiprocessing, tempfile, threading
    mesh = byzmesh.join()
    mesh.mix(torch.zeros(1))

    def write(name):
        time.sleep(0.1)  # the script's last line comes first
        (mesh.folder / name).write_text("there")

    scratch = tempfile.TemporaryDirectory(dir=mesh.folder)
    (unclosed := open(mesh.folder / "file", "w")).write("there")
    handler = logging.handlers.MemoryHandler(99, target=logging.FileHandler(mesh.folder / "logged"))
    logging.getLogger("own").addHandler(handler)
    logging.getLogger("own").warning("there")
    atexit.register(write, "handler")
    multiprocessing.get_context("fork").Process(target=write, args=["process"]).start()
    threading.Thread(target=write, args=["thread"]).start()
    """
    folder = run_script(body, agents=2).folder / "agents/1/output"
    found = {path.name: path.read_text().strip() for path in folder.iterdir()}
    assert found == dict.fromkeys(("file", "logged", "handler", "process", "thread"), "there")


def test_only_the_first_agent_downloads_and_each_saves_its_own():
    body = """
    from pathlib import Path
    mesh = byzmesh.join()
    with mesh.one_at_a_time():
        if not Path("data.txt").exists():
            time.sleep(0.2)  # the others would come in now
            with open("data.txt", "a") as file:
                file.write("once")
    mesh.mix(torch.zeros(1))
    save(read=Path("data.txt").read_text(), id=mesh.id)
    """
    assert facts(run_script(body)) == {n: {"read": "once", "id": n} for n in range(3)}


def test_a_script_finds_its_packages_and_files_and_runs_as_it_was_planned():
    Path("project/parts").mkdir(parents=True)
    Path("project/parts/__init__.py").write_text("from .sizes import WIDTH\n")
    Path("project/parts/sizes.py").write_text("WIDTH = 5\n")
    Path("project/notes.txt").write_text("beside")
    body = """
    from pathlib import Path
    from parts import WIDTH
    mesh = byzmesh.join()
    mesh.mix(torch.zeros(WIDTH))
    save(width=WIDTH, notes=Path(__file__).with_name("notes.txt").read_text(), argv=sys.argv[1:], cwd=os.getcwd())
    """
    results = run_script(script=f"{script(body, 'project/train.py')} --name 'a b' $HOME --data=~/sets/")
    assert facts(results)[2] == {
        "width": 5,
        "notes": "beside",
        "argv": ["--name", "a b", "$HOME", f"--data={Path.home()}/sets/"],
        "cwd": str(Path.cwd()),
    }


def test_a_plan_for_hosts_and_torchrun_give_the_bits_of_a_launch(start, monkeypatch):
    job = ["--script", script(LOOP + "assert 'RANK' not in os.environ"), "--agents", "2", "--no-report"]
    job += ["--byz", "1", "--attack", "gaussian", "--rule", "mean"]
    local = json.loads(launch(*job, "--json").stdout)
    with reserved("127.0.0.1", range(2)) as endpoints:
        Path("hosts").write_text("".join(f"localhost:{each.address.split(':')[2]}\n" for each in endpoints.values()))
        assert launch("plan", "--hosts", "hosts", *job, "--out", "planned").returncode == 0
        Path("train.py").rename("elsewhere.py")  # a host has only the agent's folder
        agents = [start("agent", f"planned/agents/{n}", out=False) for n in range(2)]
        assert [agent.wait() for agent in agents] == [0] * 2, agents[0].output
    planned = json.loads(launch("report", "planned", "--json").stdout)

    Path("elsewhere.py").rename("train.py")
    monkeypatch.setenv("GLOO_SOCKET_IFNAME", "lo" if sys.platform == "linux" else "lo0")
    where = ["--rdzv-backend=c10d", "--rdzv-endpoint=127.0.0.1:0", "--local-addr=127.0.0.1", "--nproc-per-node=2"]
    # Forked ranks need not import torch. test_torchrun.py has ranks that are new interpreters.
    forked = ["--start-method=fork", "--run-path", str(ROOT / "launcher" / "__main__.py")]
    ranks = forked if warm.is_wanted() else ["-m", "launcher"]
    command = [sys.executable, "-m", "torch.distributed.run", *where, *ranks, *job, "--transport", "gloo"]
    done = completed([*command, "--out", "ranks"])
    assert done.returncode == 0, done.stderr
    for summary in (planned, json.loads(Path("ranks/summary.json").read_text())):
        assert all(summary[key] == local[key] for key in ("status", "model_sha256", "accuracy"))
