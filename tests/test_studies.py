"""The paper's figures, stability and cooperation."""

import itertools
import json
import shutil
from importlib import import_module

import pytest
from harness import BLOBS, blobs, flags, launch

import launcher
from launcher.studies.claims import CLAIMS, verdicts
from launcher.studies.stability import lemma_bound

paper = import_module("launcher.studies.paper")
SMALL = {"dataset": "synthetic:test=500", "agents": 4, "p": 1, "partition": "iid", "rounds": 60, "eval_every": 30}


def invented(number, gap):
    """Rows of the shipped study's shape, with the gap that `gap(row)` gives, and a little noise."""
    plan, rows = paper.study(number, False, {}), []
    for point, seed in itertools.product(plan.points(), plan.seeds):
        experiment = plan.experiment(point)
        row = {key: getattr(experiment, key) for key in ("beta", "samples", "partition", "rule")} | {"seed": seed}
        row["attack"] = experiment.attack[0] if experiment.byz else None
        value = gap(row) * (1 + seed / 100)
        rows.append(row | {"gap": value, "generalization_error": -value, "test_loss": 1, "test_accuracy": 0.5})
    return rows


AS_CLAIMED = [
    lambda row: 1 / row["beta"],
    lambda row: 1 / row["samples"],
    lambda row: 1 / row["beta"],
    lambda row: row["attack"] not in (None, "absent"),
    lambda row: row["rule"] == "none",
]


@pytest.mark.parametrize("number", CLAIMS)
def test_each_verdict_points_the_way_of_its_claim(number):
    findings = list(verdicts(number, invented(number, AS_CLAIMED[(number - 1) % 5])))
    assert {row["verdict"] for row in findings if row["measure"] == "gap"} == {"supported"}
    assert {row["verdict"] for row in findings if row["measure"] == "generalization_error"} == {"not supported"}
    assert any("dirichlet-equal" in row["comparison"] for row in findings) == (number in (1, 3, 6))


def test_every_kind_of_figure_is_drawn_and_stamped(tmp_path, monkeypatch):
    shutil.copytree(paper.STUDIES, tmp_path / "studies")
    for path in (tmp_path / "studies").iterdir():
        text = path.read_text().replace("tm, ios, scc", "ios").replace("gaussian, duplicate, alie, ", "")
        path.write_text(text.replace("0.1, 1, 100", "100").replace("50, 200, 500, 2000", "5, 15"))
    monkeypatch.setattr(paper, "STUDIES", tmp_path / "studies")
    monkeypatch.setattr(paper, "QUICK_SEEDS", 2)
    monkeypatch.setattr(paper, "QUICK_MNIST", {**BLOBS, "samples": 15, "rounds": 10, "eval_every": 5})
    study = launcher.paper(quick=True, quiet=True)  # without CIFAR-10, so figures 6 to 10 are left out
    assert {row["figure"] for row in study.results} == {1, 2, 3, 4, 5}
    for number in range(1, 6):
        assert (study.folder / f"figure-{number}.pdf").read_bytes().startswith(b"%PDF")
        assert (study.folder / f"figure-{number}.png").read_bytes().startswith(b"\x89PNG")
        assert "blobs.npz" in (study.folder / f"figure-{number}.csv").read_text()
    assert "(quick)" in (study.folder / "report.html").read_text()


def test_a_study_says_its_cost_first_and_a_named_figure_needs_its_data(real_data, tmp_path):
    done = launch("paper", "--figure", 2, "--dry-run", "--data-dir", real_data("mnist").parent)
    assert "32 cells, 0 already done. The rest take 320,000 gradient steps" in done.stderr
    assert launch("paper", "--figure", 6).returncode == 2
    assert not list(tmp_path.iterdir())


def test_stability_is_exactly_zero_when_a_sample_replaces_itself():
    done = launch(
        "stability", *flags(samples=20, byz=1, attack="gaussian", **SMALL), "--pairs", 2, "--control", "--json"
    )
    assert [row["stability"] for row in json.loads(done.stdout)] == [0, 0, 0]


def test_stability_falls_as_shards_grow():
    few, many = (launcher.stability(blobs(samples=z, **SMALL), pairs=5).results[-1] for z in (10, 160))
    assert few["stability"] > many["stability"] > 0
    assert few["stability_low"] < few["stability"] < few["stability_high"]
    assert few["lemma_1_bound"] > many["lemma_1_bound"] > 0


def test_the_bound_is_lemma_1_at_its_best_v():
    best = min((v + 5) * 0.02 / 2 + 5 * 0.3 / v for v in (step / 100 for step in range(1, 10_000)))
    assert lemma_bound(0.02, 5, 0.3) == pytest.approx(best)


@pytest.mark.parametrize(("settings", "join"), [({"partition": "label"}, True), ({"rule": "mean", "byz": 1}, False)])
def test_cooperation_pays_when_shards_differ_and_not_without_a_defence(settings, join):
    study = launcher.cooperation(blobs(**SMALL | {"samples": 200} | settings))
    assert {row["should_join"] for row in study.results} == {join}
    assert all(row["gain"] == row["alone_loss"] - row["cooperating_loss"] for row in study.results)
    assert "should join" in (study.folder / "report.html").read_text()
