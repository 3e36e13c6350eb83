"""The verdicts on the paper's claims."""

import itertools
from importlib import import_module

import pytest

from launcher.studies.claims import CLAIMS, verdicts
from launcher.studies.paper_report import verdict_table

paper = import_module("launcher.studies.paper")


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


def test_agents_that_train_alone_count_with_their_own_models_and_the_others_with_their_average():
    rows = [row | {"gap": 1, "local_gap": 5 if row["rule"] == "none" else 99} for row in invented(5, lambda row: 0)]
    assert {row["difference"] for row in verdicts(5, rows) if row["measure"] == "gap"} == {4}


@pytest.mark.parametrize(("size", "negligible"), [(0.001, True), (0.1, False)])
def test_a_tiny_effect_is_called_so_and_each_pair_has_its_own_row(size, negligible):
    findings = list(verdicts(5, invented(5, lambda row: size * (row["rule"] == "none"))))
    assert {row["negligible"] for row in findings if row["measure"] == "gap"} == {negligible}
    assert len({row["case"] for row in findings}) == 1 + 3 * 4
    assert verdict_table(findings)[0]["gap"].startswith("too small to matter: 0.00" if negligible else "supported: 0.2")
