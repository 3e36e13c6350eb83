import numpy as np
import pytest
import torch
from harness import run_blobs, sha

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
    results = run_blobs(transport="inproc", byz=1, rule=rule, batch_size=8, **pictures)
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

    results = run_blobs(transport="inproc", byz=1, rule=rule, attack=forger, batch_size=8, **pictures)
    assert results.summary["test_accuracy"] > 0.9
