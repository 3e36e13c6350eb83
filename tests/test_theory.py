import math

import numpy as np
import pytest
import torch
from harness import blobs, run_blobs, sha

import launcher
from byzmesh.core.files import read_arrays
from byzmesh.core.plugins.registry import Choice
from byzmesh.data.dataset import Source
from byzmesh.data.datasets.loading import load_dataset
from byzmesh.learning.schedules import ScheduleContext
from byzmesh.learning.schedules.registry import SCHEDULES
from byzmesh.runlog.records.folder import RunFolder
from byzmesh.runlog.theory.mixing import chi_squared, contraction, jensen_shannon, virtual_matrix
from launcher import BadInput, Experiment, run
from launcher.planning.draft import draw_plan

MEASURED = {"transport": "inproc", "diagnostics": True}


def test_noise_and_heterogeneity_by_hand(tmp_path):
    # At x = 0 a sample's gradient is ±½(a, −a, 1, −1), with − for class 0. Agent 0 holds a = 1 and 3 of class 0,
    # so its mean is −½(2, −2, 1, −1) and its variance ½. Agent 1 holds a = 2 of class 1: the opposite mean.
    x, y = np.array([[1.0], [3], [2]]), np.array([0, 0, 1])
    np.savez(tmp_path / "d.npz", x_train=x, y_train=y, x_test=x, y_test=y)
    results = run_blobs(dataset="d.npz", agents=2, p=1, partition="label", rounds=1, **MEASURED)
    assert (results.metrics[0]["sigma2"], results.metrics[0]["delta2"]) == pytest.approx((0.5, 2.5))
    found = results.summary["diagnostics"]
    assert found["smoothness"] == pytest.approx(0.01 + (9 + 1) / 2)
    assert found["agents"][0]["phi"] == pytest.approx(0.75 * math.log(4 / 3))
    assert jensen_shannon(np.array([1.0, 0]), np.array([0, 1.0])) == pytest.approx(math.log(2))


@pytest.mark.parametrize(
    ("rule", "matrix", "chi2"),
    [
        ("tm", [[1 / 2, 1 / 2, 0], [1 / 3, 1 / 3, 1 / 3], [0, 1 / 2, 1 / 2]], 1 / 18),
        ("ios", [[1 / 2, 1 / 2, 0], [1 / 3, 1 / 3, 1 / 3], [0, 1 / 3, 2 / 3]], 1 / 54),
        ("scc", [[2 / 3, 1 / 3, 0], [1 / 3, 1 / 3, 1 / 3], [0, 1 / 3, 2 / 3]], 0),
    ],
)
def test_virtual_weights_by_hand(tmp_path, rule, matrix, chi2):
    (tmp_path / "path.edges").write_text("3 0\n0 1\n1 2\n")
    virtual = virtual_matrix(draw_plan(blobs(topology="path.edges", byz_ids=[3], rule=rule), None).plan, [0, 1, 2])
    assert virtual == pytest.approx(np.array(matrix))
    assert chi_squared(virtual) == pytest.approx(chi2)


def test_contraction_by_hand():
    matrix, before = np.array([[0.75, 0.25], [0.5, 0.5]]), [np.array([0.0]), np.array([4.0])]
    assert contraction(matrix, before, [np.array([2.5]), np.array([2.5])]) == pytest.approx(1.5 / 3)
    assert contraction(np.eye(2), before, before) == 0


def test_rho_is_zero_for_the_mean_without_attackers_and_not_under_attack():
    calm, attacked = (run_blobs(rule="mean", byz=byz, **MEASURED).summary["diagnostics"] for byz in (0, 2))
    assert calm["rho"] < 1e-5
    assert attacked["rho"] > 0.5
    verdicts = [[each["verdict"] == "violated" for each in found["conditions"]] for found in (calm, attacked)]
    assert verdicts == [[False, True, True, True, False], [True, True, True, True, False]]


def test_a_run_within_the_theorems_conditions_refutes_none():
    settings = {"partition": "iid", "batch_size": 1, "schedule": "theory:k0=1e5"}
    found = run_blobs(**settings, **MEASURED).summary["diagnostics"]
    assert {each["verdict"] for each in found["conditions"]} == {"not refuted"}
    terms = found["scaling_terms"]
    assert terms["theorem_3"]["noise"] == pytest.approx(found["sigma2"] / (0.01 * 180))
    assert terms["theorem_7"][0]["noise"] == pytest.approx(found["sigma2"] / (0.01 * 18))
    assert SCHEDULES.function("theory")(10, ScheduleContext(7, 0.1, 99), k0=40, c=2) == pytest.approx(0.4)


def test_heterogeneity_grows_as_beta_falls():
    settings = {"dataset": "synthetic:test=500", "samples": 200, "partition": "dirichlet-equal", **MEASURED}
    deltas = [run_blobs(beta=beta, **settings).summary["diagnostics"]["delta2"] for beta in (100, 1, 0.01)]
    assert deltas[0] < deltas[1] < deltas[2]


def test_gradient_descent_reaches_the_minimizer():
    results = run_blobs(topology="complete", batch_size="full", l2=0.5, schedule="constant", rounds=200, **MEASURED)
    found, model = results.summary["diagnostics"], torch.cat([part.flatten() for part in results.state_dict().values()])
    assert results.metrics[0]["optimization_error"] > 0.1
    assert found["optimization_error"] == pytest.approx(0, abs=1e-8)
    assert found["initial_distance"] == pytest.approx(float(model @ model), rel=1e-4)


def test_a_neural_model_is_measured_sample_by_sample():
    results = run_blobs(model="mlp:hidden=4", agents=2, p=1, **MEASURED)
    module = torch.nn.Sequential(
        torch.nn.Flatten(), torch.nn.Linear(8, 4), torch.nn.ReLU(), torch.nn.Identity(), torch.nn.Linear(4, 6)
    )
    module.load_state_dict(results.state_dict())
    train, gradients = draw_plan(blobs(), None).dataset.train, []
    for shard in RunFolder(results.folder).read_shards():
        losses = torch.nn.functional.cross_entropy(
            module(torch.tensor(train.x[shard])), torch.tensor(train.y[shard]), reduction="none"
        )
        each = [torch.autograd.grad(loss, module.parameters(), retain_graph=True) for loss in losses]
        gradients.append(torch.stack([torch.cat([part.flatten() for part in parts]) for parts in each]))
    found = results.summary["diagnostics"]
    assert found["sigma2"] == pytest.approx(max(float(g.var(dim=0, correction=0).sum()) for g in gradients), rel=1e-4)
    assert found["delta2"] == pytest.approx(
        float((gradients[0].mean(0) - gradients[1].mean(0)).square().sum() / 4), rel=1e-4
    )
    assert found["optimization_error"] is found["scaling_terms"]["theorem_3"]["noise"] is None


def test_diagnostics_change_no_bit_and_survive_pruning_and_resuming():
    real = run_blobs(byz=2, diagnostics=True, keep_snapshots=1, no_report=False)
    assert real.summary["model_sha256"] == sha(byz=2)
    assert "The theory, measured" in (real.folder / "report.html").read_text()
    resumed = launcher.resume(run_blobs(byz=2, rounds=20, **MEASURED).folder, rounds=40, quiet=True, no_report=True)
    assert (resumed.metrics, resumed.summary["diagnostics"]) == (real.metrics, real.summary["diagnostics"])
    assert all(row["rho"] > 0 for row in real.metrics[1:])


def test_init_takes_a_scale_or_a_model_file(tmp_path):
    scaled = run_blobs(init=3, **MEASURED)
    starts = [read_arrays(scaled.folder / f"agents/{n}/snapshots/0000000.safetensors")[0]["model"] for n in (0, 9)]
    assert np.array_equal(*starts)
    assert starts[0].std() == pytest.approx(3, rel=0.3)
    warm = run_blobs(init=scaled.folder / "model.pt", rounds=2)
    assert warm.metrics[0]["test_loss"] == scaled.summary["test_loss"]
    with pytest.raises(BadInput, match="does not hold the state_dict of mlp"):
        run_blobs(init=scaled.folder / "model.pt", model="mlp")
    (tmp_path / "text.pt").write_text("hello")
    with pytest.raises(BadInput, match="does not hold"):
        run_blobs(init="text.pt")


def test_validation_data_is_dealt_to_nobody():
    results = run_blobs(transport="inproc", validation=0.25)
    folder = RunFolder(results.folder)
    assert sorted([*np.concatenate(folder.read_shards()), *folder.read_held_out()]) == list(range(180))
    held = draw_plan(blobs(), None).dataset.train[folder.read_held_out()]
    logits = torch.nn.functional.linear(torch.tensor(held.x), *results.state_dict().values())
    assert len(held) == 45
    assert results.summary["validation_loss"] == pytest.approx(
        float(torch.nn.functional.cross_entropy(logits, torch.tensor(held.y)))
    )


def test_synthetic_data_has_its_known_population_and_any_size():
    test = load_dataset(Choice("synthetic", {"classes": 2, "separation": 2.0}), Source(), "official", 0).test
    assert np.mean(test.x[:, :2].argmax(axis=1) == test.y) == pytest.approx((1 + math.erf(1)) / 2, abs=0.01)
    planned = run(Experiment(dataset="synthetic", samples=30_000, partition="iid", dry_run=True, quiet=True))
    assert planned.summary["agents"][0]["samples"] == 30_000
