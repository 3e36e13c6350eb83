"""byzmesh gives what a plain PyTorch loop gives, and every model of the zoo has one hash on zmq and on inproc."""

from itertools import cycle

import pytest
import torch
from harness import extended, run_blobs, run_inproc, untimed
from oracle import ROUNDS, ZOO, plain_loop

from byzmesh.runlog.records import RunFolder

PAIRS = [(name, optimizer) for name in ZOO for optimizer in ("sgd", "adam")]
OTHERS = [("plain", "adamw"), ("plain", "rmsprop"), ("plain", "lbfgs"), ("float64", "lbfgs")]
OWN_METHODS = [("plain", name) for name in ("collecting", "lookahead", "averaging", "sam", "scheduled")]
STATEFUL = ["buffers are assigned", "a plain number counts steps", "random transforms", "float64"]
OBJECTS = list(ZOO)[list(ZOO).index("eval() folds an adapter in") :]
RESUMED = [*OWN_METHODS, *((name, "adam") for name in OBJECTS)]
AS_PROCESSES = [*zip(ZOO, cycle(["adam", "sgd"]))]


@pytest.mark.parametrize(("name", "optimizer"), PAIRS + OTHERS + OWN_METHODS)
def test_a_run_agrees_with_the_plain_loop_and_with_processes(name, optimizer):
    # After eight rounds of L-BFGS, the plain loop's own result moves by 1e-2 if its start moves by 1e-7.
    rounds, is_resumed = 3 if optimizer == "lbfgs" else ROUNDS, (name, optimizer) in RESUMED
    job = ZOO[name].experiment(optimizer)
    results = run_inproc(**job | {"rounds": 3 if is_resumed else rounds})
    results = extended(results, rounds) if is_resumed else results
    state, loss_state, test_loss = plain_loop(ZOO[name], optimizer, RunFolder(results.folder).read_shards(), rounds)
    tensors = [key for key, value in state.items() if torch.is_tensor(value)]
    found = results.state_dict()
    assert list(found) == list(state)
    torch.testing.assert_close(
        *([each[key].to_dense() for key in tensors] for each in (found, state)), rtol=0, atol=1e-4
    )
    if loss_state:
        torch.testing.assert_close(torch.load(results.folder / "loss.pt"), dict(loss_state), rtol=0, atol=1e-4)
    assert results.summary["test_loss"] == pytest.approx(test_loss, abs=1e-4)
    assert abs(results.metrics[0]["test_loss"] - test_loss) > 1e-3, "the case learns too little to show anything"
    if (name, optimizer) in AS_PROCESSES:
        apart, together = run_blobs(**job), run_inproc(**job) if is_resumed else results
        assert (apart.status, apart.summary["model_sha256"]) == ("finished", together.summary["model_sha256"])
        assert untimed(apart.metrics) == untimed(together.metrics)


@pytest.mark.parametrize(
    ("name", "optimizer"),
    [*OTHERS[:3], *((name, "adam") for name in STATEFUL), ("a loss with parameters", "averaging")],
)
def test_a_resumed_run_keeps_its_bits(name, optimizer):
    job = ZOO[name].experiment(optimizer) | {"agents": 4, "byz": 1, "attack": "label-flip"}
    whole, resumed = run_inproc(**job), extended(run_inproc(**job | {"rounds": 3}), ROUNDS)
    assert resumed.summary["model_sha256"] == whole.summary["model_sha256"]
    assert untimed(resumed.metrics)[-1] == untimed(whole.metrics)[-1]
