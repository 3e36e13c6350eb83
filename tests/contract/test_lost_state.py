"""State that no checkpoint holds is found, and such a run is not resumed."""

from collections import deque
from functools import partial
from pathlib import Path

import numpy as np
import pytest
import torch
import zoo
import zoo_objects
from harness import extended, planned, plugin, run_three

import byzmesh
from byzmesh import BadInput

X, Y, X_TEST, Y_TEST = BLOBS = zoo.blobs()


class Counting(torch.optim.SGD):
    """Its count shows only after many more steps than any trial takes."""

    steps = 0

    def step(self):
        self.steps += 1
        self.param_groups[0]["momentum"] = 0.9 * (self.steps > 500)
        super().step()


class Unsaveable(torch.optim.SGD):
    def step(self):
        super().step()
        self.param_groups[0].setdefault("last", deque(maxlen=2))


class Unlinked(torch.optim.Optimizer):
    """load_state_dict() gives the inner one new groups, which the schedule then no longer reaches."""

    def __init__(self, parameters, lr):
        self.inner = torch.optim.SGD(parameters, lr)
        self.param_groups, self.step, self.zero_grad = self.inner.param_groups, self.inner.step, self.inner.zero_grad
        self.state_dict, self.load_state_dict = self.inner.state_dict, self.inner.load_state_dict


class Logging(zoo.Net):
    def __init__(self, shape, classes):
        super().__init__(shape, classes)
        self.history, self.last = [], None

    def forward(self, x):
        self.history.append(float(x.sum()))
        self.last = x
        return super().forward(x)


class Anchored(torch.optim.SGD):
    """Pulls toward the weights that it was made with, which a new one is made with too."""

    def __init__(self, parameters, lr):
        super().__init__(parameters, lr)
        self.anchors = [p.detach().clone() for p in parameters]

    def step(self):
        for p, anchor in zip(self.param_groups[0]["params"], self.anchors, strict=True):
            p.grad += p.data - anchor
        super().step()


class Slow(torch.optim.SGD):
    """Lookahead whose count is saved, and whose slow weights are not."""

    def __init__(self, parameters, lr, every: int = 10):
        super().__init__(parameters, lr)
        self.every, self.slow, self.param_groups[0]["steps"] = every, [p.detach().clone() for p in parameters], 0

    def step(self):
        super().step()
        self.param_groups[0]["steps"] += 1
        if self.param_groups[0]["steps"] % self.every == 0:
            for p, slow in zip(self.param_groups[0]["params"], self.slow, strict=True):
                p.data.copy_(slow.lerp_(p.data, 0.5))


class Configured(zoo.Net):
    def get_extra_state(self):
        return Path("config")

    def set_extra_state(self, state):
        assert state == Path("config")


def one_cycle(parameters, lr):
    optimizer = torch.optim.SGD(parameters, lr)
    return optimizer, torch.optim.lr_scheduler.OneCycleLR(optimizer, lr, total_steps=4)


ANNEALED = """
    calls = 0

    def mine(output, target):
        global calls
        calls += output.requires_grad
        return torch.nn.functional.cross_entropy(output * (1 + calls / 100), target)
"""


@pytest.mark.parametrize(
    ("settings", "why"),
    [
        ({"model": zoo_objects.Drawing}, "training changes model.rng,"),
        ({"optimizer": lambda parameters, lr: Counting(parameters, lr)}, "training changes optimizer.steps,"),
        ({"optimizer": lambda parameters, lr: Unsaveable(parameters, lr)}, "it is a deque"),
        ({"optimizer": Unlinked}, "training changes optimizer."),
        ({"loss": ANNEALED}, "its next steps differ"),
        ({"optimizer": Unlinked, "schedule": "constant"}, None),
        ({"optimizer": Slow}, "training changes optimizer.slow,"),
        ({"optimizer": Anchored}, None),
        ({"model": Configured}, None),
        ({"optimizer": one_cycle, "rounds": 4}, None),
        ({"model": Logging}, None),
    ],
)
def test_a_run_has_checkpoints_only_if_it_would_go_on_from_them_unchanged(settings, why):
    plan = planned(dataset=BLOBS, **settings | ({"loss": plugin(ANNEALED)} if "loss" in settings else {}))
    assert plan.settings.checkpoint_every == (0 if why else 100)
    assert [why in warning for warning in plan.warnings] == [True] * bool(why)


def test_a_state_that_first_changes_after_the_trial_is_found_in_the_checkpoint():
    results = run_three(dataset=BLOBS, model=Logging, optimizer=partial(Slow, every=25), rounds=20)
    assert (results.summary["warnings"], extended(results, 30).status) == ([], "finished")
    with pytest.raises(BadInput, match=r"cannot be resumed, since training changes optimizer\.slow,"):
        byzmesh.resume(results.folder, 40, quiet=True)


def test_a_state_that_changes_late_for_a_single_agent_is_found():
    class Rare(zoo.Net):
        def __init__(self, shape, classes):
            super().__init__(shape, classes)
            self.steps, self.marks = 0, 0

        def forward(self, x):
            if self.training:
                self.steps += 1
                self.marks += self.steps > 150 and bool((x[:, 0] == 7).any())
            return super().forward(x)

    x, sites = X.copy(), np.arange(60) % 5
    x[sites == 4, 0] = 7
    results = run_three(dataset={"x": x, "y": Y, "site": sites}, model=Rare, agents=5, rounds=2, local_steps=80)
    with pytest.raises(BadInput, match=r"training changes model\.marks,"):
        byzmesh.resume(results.folder, 3, quiet=True)


def test_a_stored_run_with_checkpoints_that_lack_a_state_is_not_resumed(monkeypatch):
    with monkeypatch.context() as patch:  # as an earlier version would have run it
        patch.setattr("launcher.planning.rehearsing._lost_on", lambda plan, samples: "")
        folder = run_three(dataset=BLOBS, model=zoo_objects.Drawing, rounds=2).folder
    assert list(folder.glob("agents/*/checkpoints/*"))
    with pytest.raises(BadInput, match=r"cannot be resumed, since training changes model\.rng"):
        byzmesh.resume(folder, 4, quiet=True)
    again = byzmesh.resume(folder, 4, rewind=True, quiet=True, no_report=True).summary
    assert (
        again["model_sha256"] == run_three(dataset=BLOBS, model=zoo_objects.Drawing, rounds=4).summary["model_sha256"]
    )
