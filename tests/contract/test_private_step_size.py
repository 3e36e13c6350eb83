"""The default step size under `--privacy`."""

import json
from pathlib import Path

import pytest
from harness import BLOBS, blobs, extended, planned, run_three

from byzmesh import cooperation, sweep


def test_the_default_step_size_keeps_heavy_noise_from_raising_the_loss():
    job = {"dataset": "digits", "samples": 30, "rounds": 100, "privacy": "epsilon=0.5"}
    default, as_without_noise = (run_three(**job, lr=lr).metrics for lr in (None, 1))
    assert default[-1]["local_test_loss"] < 1.05 * default[0]["test_loss"]
    assert as_without_noise[-1]["local_test_loss"] > 5 * default[0]["test_loss"]


@pytest.mark.parametrize(
    ("change", "factor"),
    [
        ({"privacy": "noise=64"}, 1 / 4),
        ({"batch_size": 4}, 1 / 4),
        ({"privacy": "noise=32,clip=2"}, 1 / 2),
        ({"agents": 8}, 2),
        ({"rule": "none"}, 1 / 4),
        ({"agents": 5, "byz": 1}, 1),
        ({"agents": 8, "byz": 4, "attack": "absent"}, 1),
        ({"algorithm": "fedavg", "peers": 1}, 1 / 4),
        ({"algorithm": "fedavg"}, 1),
        ({"algorithm": "centralized"}, 1),
    ],
    ids=str,
)
def test_the_default_step_size_falls_with_the_variance_of_the_averaged_noise(change, factor):
    job = {"dataset": "digits", "agents": 4, "batch_size": 8, "privacy": "noise=32"}
    assert planned(**job | change).settings.lr == pytest.approx(factor * planned(**job).settings.lr, rel=0.25)


@pytest.mark.parametrize("lr", [None, 0.1])
@pytest.mark.usefixtures("unpainted", "cells_here")
def test_studies_say_if_the_noise_gave_their_runs_unlike_step_sizes(lr):
    job = {"agents": 3, "topology": "complete", "rounds": 2, "privacy": "noise=30", "lr": lr}
    joint, alone = (planned(**job, rule=rule).settings.lr for rule in ("mean", "none"))
    page = (cooperation(blobs(**job)).folder / "report.html").read_text()
    assert (f"its default step size is {alone:g}" in page) == (lr is None)
    Path("noise.yaml").write_text(json.dumps({"base": BLOBS | job, "grid": {"rule": ["mean", "none"]}}))
    table = (sweep("noise.yaml", quiet=True).folder / "table.md").read_text()
    assert (f"ranges from {alone:g} to {joint:g}." in table) == (lr is None)


def test_slight_noise_and_a_given_step_size_change_nothing():
    assert planned(privacy="noise=0.5").settings.lr == planned().settings.lr
    assert planned(privacy="noise=50", lr=0.7).settings.lr == 0.7


def test_a_resumed_run_keeps_the_step_size_that_its_noise_chose():
    job = {"privacy": "noise=20", "checkpoint_every": 5}
    longer = extended(run_three(**job, rounds=5), 10)
    assert longer.summary["model_sha256"] == run_three(**job, rounds=10).summary["model_sha256"]
    assert planned(**job).settings.lr < planned().settings.lr
