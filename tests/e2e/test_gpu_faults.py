"""What goes wrong only under CUDA: its generators, its current device, cuDNN's recurrent layers, and forks."""

import shutil

import pytest
import torch
from harness import extended, first_rounds, plugin, run_inproc
from oracle import ZOO
from pretend_gpus import pretend_gpus

from byzmesh import RunFailed, report, resume
from byzmesh.core.plugins import own_random_state, seed_device, seed_globals

JOB = {"agents": 3, "topology": "complete", "rounds": 2, "device": "cuda", "deterministic": True}
RECURRENT = """
class Recurrent(torch.nn.Module):
    def __init__(self, classes):
        super().__init__()
        self.lstm = torch.nn.LSTM(3, 6, num_layers=2, dropout=0.3, bidirectional=True, batch_first=True)
        self.head = torch.nn.Linear(12, classes)

    def forward(self, x):
        return self.head(self.lstm(x)[0].mean(dim=1))

def mine(classes):
    return Recurrent(classes)
"""
CACHING = """
class Caching(torch.nn.Module):
    def __init__(self, head):
        super().__init__()
        self.head, self.ramp, self.by_width = head, None, {}

    def forward(self, x):
        if self.ramp is None:
            self.ramp = torch.linspace(0.5, 1, x.shape[1], device=x.device)
            self.by_width[x.shape[1]] = self.ramp.cos(), self.ramp.sin()
        cos, sin = self.by_width[x.shape[1]]
        return self.head(x * self.ramp * cos + sin)

def mine(shape, classes, lazy: bool = False):
    return Caching(torch.nn.LazyLinear(classes) if lazy else torch.nn.Linear(shape[0], classes))
"""
DRAWING = """
def mine(own, inbox, ctx, ask: bool = False):
    noise = 0
    for _ in range(2):
        if ask:
            ctx.loss(own)
        noise = noise + torch.randn_like(own)
    return (own + inbox.sum(dim=0)) / (1 + len(inbox)) + noise / 100
"""


def test_a_planted_mistake_passes_on_the_cpu_and_is_caught_on_a_gpu(gpus):
    job = JOB | {"rule": plugin("def mine(own, inbox):\n    return torch.full([len(inbox)], 1 / len(inbox)) @ inbox")}
    assert run_inproc(**job | {"device": "cpu"}).status == "finished"
    with pytest.raises(RunFailed, match="same device"):
        run_inproc(**job)


def test_a_recurrent_layer_trains_without_a_warning_and_resumes_to_the_same_bits(gpus):
    job = JOB | {"dataset": ZOO["series"].experiment("sgd")["dataset"], "model": plugin(RECURRENT), "rule": "ubar"}
    job |= {"partition": "iid", "optimizer": "adam", "lr": 0.01}  # it steps in cuDNN's buffer, and not in the vector
    whole, half = (run_inproc(**job | {"rounds": rounds}) for rounds in (2, 1))
    first, last = half.state_dict(), whole.state_dict()
    assert all((first[name] - last[name]).abs().max() > 1e-4 for name in first)
    assert extended(half, 2).summary["model_sha256"] == whole.summary["model_sha256"]


@pytest.mark.parametrize("lazy", [False, True])
def test_the_tensors_that_a_model_caches_are_on_the_gpu(gpus, lazy):
    job = JOB | {"model": f"{plugin(CACHING)},lazy={lazy}"}
    cuda, cpu = (run_inproc(**job | {"device": device}).summary for device in ("cuda", "cpu"))
    assert cuda["test_loss"] == pytest.approx(cpu["test_loss"], abs=1e-4)


def test_asking_for_a_loss_does_not_change_what_a_rule_draws(gpus):
    plain, asking = (run_inproc(rule=f"{plugin(DRAWING)},ask={ask}", **JOB).summary for ask in (False, True))
    assert asking["model_sha256"] == plain["model_sha256"]


def test_the_callers_seed_and_current_gpu_stay(gpus):
    with torch.cuda.device(last := torch.cuda.device_count() - 1):
        torch.cuda.manual_seed(7)
        before = torch.cuda.get_rng_state()
        run_inproc(**JOB | {"agents": 4})
        assert torch.cuda.current_device() == last
        assert torch.cuda.get_rng_state().equal(before)


@pytest.mark.parametrize("seed", [seed_globals, lambda seed: seed_device(torch.device("cuda:0"), seed)])
def test_the_callers_seed_stays_if_cuda_starts_inside_a_guard(pretend, seed):
    torch.cuda.manual_seed(7)
    with own_random_state():
        torch.cuda.init()
        seed(1)
    assert torch.cuda.default_generators[0].initial_seed() == 7


def test_a_run_on_the_cpu_leaves_cudas_driver_alone(pretend):
    run_inproc(model=plugin(CACHING), **JOB | {"device": "cpu"})
    assert pretend.driver is None


@pytest.mark.usefixtures("unpainted")
def test_a_run_is_evaluated_on_a_machine_that_lacks_its_gpu():
    with pretend_gpus(3):
        results = run_inproc(**JOB | {"device": "cuda:2"})
    for count in (1, 0):
        shutil.rmtree(results.folder / "gathered")
        with pretend_gpus(count) as machine:
            again = report(results.folder, quiet=True)
        assert again.summary["test_loss"] == pytest.approx(results.summary["test_loss"], abs=1e-6)
        assert bool(machine.waits) == bool(count)


@pytest.mark.parametrize("devices", [("cpu", "cuda"), ("cuda", "cpu")], ids=" to ".join)
@pytest.mark.parametrize(
    ("algorithm", "attack"),
    [
        ("gradient-tracking", "label-flip"),
        ("exact-diffusion", "alie:scale=search"),
        ("quasi-global", "ipm"),
        ("diloco", "ipm"),
    ],
)
def test_what_algorithms_rules_and_attackers_keep_moves_with_a_run(gpus, algorithm, attack, devices):
    job = JOB | {"agents": 4, "byz": 1, "algorithm": algorithm, "attack": attack, "rule": "cc"}
    job |= {"knowledge": "local"}  # so that attackers keep what they heard
    half, whole = run_inproc(**job | {"device": devices[0]}), run_inproc(**job | {"device": "cpu", "rounds": 4})
    moved = resume(half.folder, 4, device=devices[1], quiet=True, no_report=True)
    assert first_rounds(half.folder) == [0, 2]
    assert moved.summary["test_loss"] == pytest.approx(whole.summary["test_loss"], abs=1e-3)
