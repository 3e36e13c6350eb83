"""On a GPU, rules and attacks use torch and not NumPy, and every value that reaches the host costs a wait."""

import numpy as np
import pytest
import torch

from byzmesh.rules.context import RuleContext, split
from byzmesh.rules.registry import RULES

MORE_WAITS = {"ubar": 1 + 3, "nnm+geomed": 2, "arc+geomed": 2}
"""ubar also reads three losses here, its own and two candidates'. A step has a wait of its own."""
# No step before another: arc leaves several models equally far, and rounding then decides which of them nnm takes.
NAMES = [*RULES.functions, "nnm+geomed", "arc+geomed", "bucketing+tm"]


@pytest.fixture(autouse=True)
def several_chunks(monkeypatch):
    monkeypatch.setattr("byzmesh.core.arrays.GPU_CHUNK", 16)


def some_models():
    return torch.randn(8, 40, generator=torch.Generator().manual_seed(0)) + 3


def both_ways(work):
    there = work(some_models().to("cuda"))
    assert there.is_cuda
    torch.testing.assert_close(there.cpu(), torch.as_tensor(work(some_models().numpy())), atol=1e-4, rtol=1e-5)


def combined(name, models):
    context = RuleContext([0.1] * 7, 2, 9, models[0], 36, lambda model: float(model[0]), np.random.default_rng)
    return split(RULES.function(name)(models[0], models[1:], context))[0]


@pytest.mark.filterwarnings("ignore::RuntimeWarning")
@pytest.mark.parametrize("factor", [1, 1e30])
@pytest.mark.parametrize("name", NAMES)
def test_a_rule(gpus, name, factor):
    def work(models):
        models[3] *= factor
        return combined(name, models)

    both_ways(work)


def test_of_two_models_that_are_each_others_nearest_krum_takes_the_lower_id(gpus, monkeypatch):
    """Their scores are one and the same distance, which a matrix product rounds in two ways at some sizes."""
    monkeypatch.setattr("byzmesh.core.arrays.GPU_CHUNK", 1024)
    for size in range(8, 100):
        models = torch.randn(4, size, generator=torch.Generator().manual_seed(size))
        models[2] = models[1] + models[2] / 10
        there = models.to("cuda")
        context = RuleContext([0.25] * 3, 1, 9, there[0], size, None, np.random.default_rng)
        assert split(RULES.function("krum")(there[0], there[1:], context))[1] == [1, 0, 0]


@pytest.mark.parametrize("name", NAMES)
def test_a_rule_waits_for_its_gpu_at_most_once(pretend, name):
    combined(name, some_models().to("cuda:1", non_blocking=True))
    assert len(pretend.waits) <= MORE_WAITS.get(name, 1), pretend.waits


def test_distances_that_overflow_cost_one_more_wait(pretend):
    combined("ios", 1e30 * some_models().to("cuda:1", non_blocking=True))
    assert len(pretend.waits) == 2
