import pytest
import torch
from harness import blobs, run_blobs, sha, untimed

import byzmesh
from byzmesh.learning.schedules import ScheduleContext
from byzmesh.learning.schedules.registry import SCHEDULES
from byzmesh.runlog.records.folder import RunFolder
from launcher.planning.draft import draw_plan

MEASURED = {"transport": "inproc", "diagnostics": True}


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
    job = {"topology": "complete", "batch_size": "full", "l2": 0.5, "schedule": "constant", "rounds": 200, "init": 0}
    results = run_blobs(**job, **MEASURED)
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
    resumed = byzmesh.resume(run_blobs(byz=2, rounds=20, **MEASURED).folder, rounds=40, quiet=True, no_report=True)
    assert untimed(resumed.metrics) == untimed(real.metrics)
    assert resumed.summary["diagnostics"] == real.summary["diagnostics"]
    assert all(row["rho"] > 0 for row in real.metrics[1:])
