import json
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor

import pytest
import torch
import warm
from harness import ENDLESS, SECONDS, completed, flags, sha

import byzmesh
from launcher.engines import torchrun
from launcher.engines.rendezvous import meeting
from launcher.planning.addresses import reserved

TORCHRUN = [sys.executable, "-m", "torch.distributed.run"]
LOCAL = ["--rdzv-backend=c10d", "--rdzv-endpoint=127.0.0.1:0", "--local-addr=127.0.0.1"]
ALL_FOUR = ["gaussian", "alie", "sign-flip", "duplicate"]


@pytest.fixture(autouse=True)
def loopback(monkeypatch):
    monkeypatch.setenv("GLOO_SOCKET_IFNAME", "lo" if sys.platform == "linux" else "lo0")


def test_each_rank_is_an_agent_under_each_attack(tmp_path):
    (tmp_path / "study.py").write_text(
        "import sys; from byzmesh import Experiment, run\n"
        "for attack in sys.argv[2:]:\n"
        "    run(Experiment(dataset=sys.argv[1], lr=0.2, rounds=40, topology='ring', byz=1, attack=attack,\n"
        "                   transport='gloo', out=attack, no_report=True, quiet=True))\n"
    )
    # Forked ranks need not import torch. Those of the test on two nodes are new interpreters.
    forked = ["--start-method=fork", "--run-path"] * warm.is_wanted()
    done = completed([*TORCHRUN, *LOCAL, "--nproc-per-node=4", *forked, "study.py", flags()[1], *ALL_FOUR])
    assert done.returncode == 0, done.stderr
    for attack in ALL_FOUR:
        summary = json.loads((tmp_path / attack / "summary.json").read_text())
        assert (summary["status"], len({agent["pid"] for agent in summary["agents"]})) == ("finished", 4)
        assert summary["model_sha256"] == sha(agents=4, topology="ring", byz=1, attack=attack)


def test_a_node_does_not_overwrite_its_part_of_an_earlier_run(tmp_path, monkeypatch):
    store = torch.distributed.HashStore()
    store.set(
        "run",
        json.dumps(
            {"folder": "run", "run": "new", "homes": [[0], [1]], "process_dirs": ["process-0-0", "process-0-1"]}
        ),
    )
    monkeypatch.setattr(torchrun, "_store", lambda: store)
    (tmp_path / "run/agents/process-0-1").mkdir(parents=True)
    (tmp_path / "run/agents/process-0-1/journal.jsonl").write_text("{}\n")
    with pytest.raises(byzmesh.BadInput, match="holds an earlier run"):
        torchrun.follow(1)


@pytest.mark.usefixtures("unpainted")
def test_ten_agents_on_two_nodes_without_a_shared_disk(tmp_path):
    if subprocess.run(["sh", "-c", "unshare -m true"], capture_output=True, timeout=30).returncode:
        pytest.skip("needs mount namespaces")
    for name in ("disk", "other-disk"):
        (tmp_path / name).mkdir()
    with reserved("127.0.0.1", [0]) as endpoints:
        where = ["--nnodes=2", "--master-addr=127.0.0.1", f"--master-port={endpoints[0].address.split(':')[2]}"]
        job = ["-m", "launcher", *flags(transport="gloo", byz=2, agents=10, out="disk/run")]
        apart = ["unshare", "-m", "sh", "-c", 'mount --bind other-disk disk && exec "$@"', "sh"]
        nodes = [
            subprocess.Popen([*prefix, *TORCHRUN, *where, f"--node-rank={n}", *job], stderr=subprocess.PIPE, text=True)
            for n, prefix in enumerate([[], apart])
        ]
        try:
            errors = [node.communicate(timeout=SECONDS)[1] for node in nodes]
        finally:
            for node in nodes:
                node.terminate()
    assert [node.returncode for node in nodes] == [0, 0], errors
    assert "wrote to other machines' disks" in errors[0]
    assert [path.parent.name for path in tmp_path.glob("other-disk/run/agents/*/journal.jsonl")] == ["process-0-1"]
    subprocess.run(["cp", "-r", "other-disk/run/agents", "disk/run"], check=True, timeout=30)
    summary = byzmesh.report("disk/run", quiet=True).summary
    assert (summary["status"], summary["model_sha256"]) == ("finished", sha(byz=2))


def test_a_rank_that_dies_fails_the_run_instead_of_hanging_it(start):
    running = start(*flags(transport="gloo", agents=3, p=1, rounds=ENDLESS, eval_every=100))
    running.await_round(100, agent=1)
    running.agent(1).kill()
    assert (running.wait(), running.summary["status"]) == (1, "failed")
    assert "The run failed. Agent 1 (honest) killed" in running.output


def test_ranks_meet_afresh_in_a_store_that_earlier_attempts_have_used():
    store = torch.distributed.HashStore()

    def attempt():
        with ThreadPoolExecutor(3) as pool:
            return set(pool.map(lambda rank: meeting(store, rank, 3, SECONDS), range(3), timeout=SECONDS))

    first = attempt()
    store.set("byzmesh/asks/2", "a rank that died before rank 0 came")
    second = attempt()
    assert (len(first), len(second), len(first | second)) == (1, 1, 2)
