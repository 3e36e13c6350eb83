"""An agent's memory over thousands of rounds, and with a large model."""

import sys
from pathlib import Path

import psutil
import pytest
from harness import ENDLESS, flags, wide_data


@pytest.mark.skipif(sys.platform != "linux", reason="needs the unique set size")
@pytest.mark.parametrize(("attack", "sync"), [("flood:copies=5", "full"), ("replay", "full"), ("replay", "async")])
def test_memory_stays_flat(start, tmp_path, attack, sync):
    data = wide_data(tmp_path / "wide.npz", 2000)  # 32 KB a message: keeping one a round would take 64 MB
    running = start(
        *flags(dataset=data, agents=3, p=1, byz_ids=2, attack=attack, sync=sync, rounds=ENDLESS, eval_every=200)
    )
    first = running.await_round(200)["round"]
    before = running.agent(0).memory_full_info().uss
    running.await_round(first + 2000)
    running.when(lambda: running.latest(0)["tally"]["rejected"].get("2", 0) > 200)  # under async it may lag behind
    assert running.agent(0).memory_full_info().uss < before + 4e6


@pytest.mark.skipif(sys.platform != "linux", reason="needs the unique set size")
def test_nobody_waits_for_a_stopped_receiver_or_keeps_its_messages(start, tmp_path):
    Path("g.edges").write_text("0 1\n1 0\n0 2\n2 1\n")
    data = wide_data(tmp_path / "wide.npz", 2000)  # 32 KB a message: keeping one a round would take 64 MB
    job = flags(dataset=data, topology="g.edges", rounds=ENDLESS, eval_every=200, round_timeout=2, checkpoint_every=0)
    running = start(*job, "--directed")
    first = running.await_round(200)["round"]
    before = running.agent(0).memory_full_info().uss
    running.agent(2).suspend()
    assert running.await_round(first + 2200)["tally"]["missed"] == {}
    assert running.agent(0).memory_full_info().uss < before + 4e6


@pytest.mark.skipif(sys.platform != "linux", reason="reads the peak from /proc")
def test_memory_and_disk_stay_bounded_with_a_45_mb_model(start):
    job = {"agents": 4, "p": 1, "byz_ids": 3, "momentum": 0.9, "batch_size": 1, "samples": 2, "eval_samples": 2}
    running = start(*flags(model="mlp:hidden=750000", rounds=10_000, eval_every=3, checkpoint_every=3, lr=1e-5, **job))
    running.when(lambda: len(list(running.folder.glob("gathered/*.json"))) >= 3)
    running.when(lambda: not (running.folder / "agents/0/snapshots/0000003.safetensors").exists())
    agent = running.agent(0)
    with open(f"/proc/{agent.pid}/status") as status:  # noqa: PTH123
        peak = next(1024 * int(line.split()[1]) for line in status if line.startswith("VmHWM"))
    inherited = psutil.Process(agent.ppid()).memory_info().rss
    assert peak - inherited < (3 * 3 + 6) * 45e6
