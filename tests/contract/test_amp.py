"""`--amp` gives what a plain loop gives under torch.autocast."""

import copy

import numpy as np
import pytest
import torch
from harness import planned, plugin, run_inproc
from oracle import ZOO
from torch import nn
from torch.nn import functional as F

from byzmesh import BadInput
from byzmesh.runlog.records import RunFolder
from byzmesh.runlog.results.describe import setup

RNG = np.random.default_rng(0)
X = RNG.normal(size=(60, 5)).astype("f4")
CLASSES, VALUES = X[:, :3].argmax(axis=1), X[:, 0] + np.float32(3.3)
LR, ROUNDS = 0.125, 3
ALONE = {"agents": 1, "batch_size": "full", "lr": LR, "l2": 0, "schedule": "constant", "rounds": ROUNDS, "amp": True}
NET = "def mine(classes):\n    return torch.nn.Sequential(torch.nn.Linear(5, 4), torch.nn.Linear(4, classes))"
RECURRENT = """
class Recurrent(torch.nn.Module):
    def __init__(self, classes):
        super().__init__()
        self.first, self.lstm = torch.nn.Linear(5, 4), torch.nn.LSTM(4, classes)

    def forward(self, x):
        start = self.first(x)[None]
        output = self.lstm(start, hx=(start[..., 1:].contiguous(), start[..., :3].contiguous()))[0][0]
        assert output.dtype is torch.float32 or not x.is_cuda
        return output

def mine(classes):
    return Recurrent(classes)
"""
SURE = """
def mine():
    return torch.nn.Sequential(torch.nn.Linear(5, 1), torch.nn.Sigmoid())
"""


def net(outputs):
    return nn.Sequential(nn.Linear(5, 4), nn.Linear(4, outputs))


def plain_loop(module, x, y, loss, optimizer, amp):
    module = copy.deepcopy(module).to(x.device)
    optimizer = optimizer(module.parameters(), LR)
    for _ in range(ROUNDS):
        optimizer.zero_grad()
        with torch.autocast(x.device.type, torch.bfloat16, enabled=amp):
            value = loss(module(x).float(), y)  # CUDA's cross_entropy would round its log-softmax to bfloat16
        value.backward()
        optimizer.step()
    return nn.utils.parameters_to_vector(module.parameters()).detach().cpu()


def assert_follows(module, y=CLASSES, loss=F.cross_entropy, stepper=torch.optim.SGD, device="cpu", **job):
    torch.save(module.state_dict(), "start.pt")
    results = run_inproc(dataset=(X, y, X, y), init="start.pt", device=device, **ALONE | job)
    rows = RunFolder(results.folder).read_shards()[0]
    x, y = (torch.tensor(each[rows]).to(device) for each in (X, y))
    narrow, wide = (plain_loop(module, x, y, loss, stepper, amp) for amp in (True, False))
    ours = nn.utils.parameters_to_vector(results.state_dict().values())
    assert (ours - narrow).abs().max() < 1e-6 < 1e-4 < (ours - wide).abs().max()


@pytest.fixture(autouse=True)
def seeded():
    torch.manual_seed(0)


@pytest.mark.parametrize("algorithm", ["dsgd", "dgd"])
def test_softmax_regression_leaves_its_closed_form(algorithm):
    assert_follows(nn.Linear(5, 3), algorithm=algorithm)


def test_a_users_model_under_adam():
    assert_follows(net(3), stepper=torch.optim.Adam, model=plugin(NET), optimizer="adam")


def test_on_a_gpu(gpus):
    assert_follows(net(3), model=plugin(NET), device="cuda")


def test_cudnns_recurrent_layers_stay_in_float32(gpus):
    results = run_inproc(dataset=(X, CLASSES), model=plugin(RECURRENT), device="cuda", **ALONE)
    assert results.summary["train_loss"] < results.metrics[0]["train_loss"]


def test_a_users_loss_gets_targets_that_are_not_rounded():
    loss = plugin("def squares(output, target):\n    return ((output - target) ** 2).mean()", "squares")
    job = {"model": "linear", "task": "regression", "loss": loss}
    torch.save((module := nn.Linear(5, 1)).state_dict(), "start.pt")
    job |= {"dataset": {"name": (X, VALUES), "normalize": False}, "init": "start.pt"}
    own, built_in = (run_inproc(**ALONE | job | {"loss": each}) for each in (loss, None))
    torch.testing.assert_close(own.state_dict(), built_in.state_dict(), rtol=0, atol=1e-6)
    assert not own.state_dict()["bias"].equal(module.bias)


def test_a_probability_that_rounds_to_one_has_a_finite_loss():
    torch.save({"0.weight": torch.eye(5)[:1] * 9, "0.bias": torch.zeros(1)}, "start.pt")
    results = run_inproc(dataset=(X, (X[:, 0] > 0).astype(int)), model=plugin(SURE), init="start.pt", **ALONE)
    assert results.summary["train_loss"] < results.metrics[0]["train_loss"]


def test_a_model_that_autocast_would_not_touch_is_refused():
    with pytest.raises(BadInput, match=r"--amp narrows float32, and the model .*Double"):
        planned(amp=True, **ZOO["float64"].experiment("sgd"))


def test_the_description_tells_of_it():
    assert ["bfloat16 autocast" in setup(planned(amp=amp))["training"] for amp in (True, False)] == [True, False]
