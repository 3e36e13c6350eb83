import sys

import numpy as np
import psutil
import pytest
import torch
from harness import flags, run_blobs, sha

import byzmesh
from byzmesh.rules.registry import RULES
from byzmesh.runlog.records import RunFolder


@pytest.mark.parametrize("model", ["cnn:norm=batch", "mlp:dropout=0.5"])
def test_neural_runs_give_the_same_bits_on_zmq_and_after_a_resume(pictures, model):
    settings = pictures | {"model": model, "byz": 1, "momentum": 0.5, "augment": True, "local_steps": 2, "rounds": 12}
    state = torch.get_rng_state()
    half = run_blobs(**settings | {"transport": "inproc", "rounds": 5})
    resumed = byzmesh.resume(half.folder, rounds=12, quiet=True, no_report=True).summary["model_sha256"]
    assert torch.get_rng_state().equal(state)
    assert run_blobs(**settings).summary["model_sha256"] == resumed != sha(**settings | {"augment": False})


@pytest.mark.parametrize("rule", RULES.functions)
def test_batchnorm_under_sign_flip(pictures, rule):
    results = run_blobs(transport="inproc", byz=1, rule=rule, **pictures)
    state = results.state_dict()
    assert results.status == "finished"
    assert results.summary["test_loss"] < 10
    assert (state["1.running_var"] >= 0).all()
    assert not state["1.running_mean"].equal(torch.zeros(16))


def test_statistics_are_aggregated(pictures):
    folder = run_blobs(transport="inproc", **pictures | {"partition": "label"}).folder
    first, last = (each["model"] for each in RunFolder(folder).read_snapshots(40, [0, 5]).values())
    np.testing.assert_allclose(first[-96:], last[-96:], atol=1e-6)  # on a complete graph, all agree


@pytest.mark.parametrize("rule", ["tm", "ios", "scc"])
@pytest.mark.parametrize("value", [-1.0, 0.0, 1e30])
def test_forged_statistics_beside_sound_parameters_do_no_harm(pictures, rule, value):
    def forger(ctx):
        return torch.cat([ctx.model[:-96], torch.full((96,), value)])

    assert run_blobs(transport="inproc", byz=1, rule=rule, attack=forger, **pictures).summary["test_accuracy"] > 0.9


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
