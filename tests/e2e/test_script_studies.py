"""Sweeps and audits of a script, and the shipped examples at a tiny size."""

from dataclasses import replace
from pathlib import Path

import pytest
from harness import EXAMPLES, csv_rows
from scripts import LOOP, facts, run_script, script

from byzmesh import BadInput, audit, sweep
from launcher.studies.audit import command, scenarios
from launcher.studies.sweepfile import read_sweep

WITH_ARGUMENTS = """
import argparse
parser = argparse.ArgumentParser()
parser.add_argument("--step_size", type=float)
parser.add_argument("--epochs", type=int)
args = parser.parse_args()
""" + LOOP.replace("0.2", "args.step_size").replace("range(2)", "range(args.epochs)").replace(
    "accuracy=", "val_loss=nn.functional.cross_entropy(model(X[::2]), Y[::2]), accuracy=100 * "
)
BASE = {"script": "train.py --epochs 2 --step_size 9", "agents": 3, "topology": "complete"}


@pytest.mark.usefixtures("cells_here", "unpainted")
def test_from_a_script_and_its_arguments_to_the_table(cells_here):
    script(WITH_ARGUMENTS)
    study = {"base": BASE, "grid": {"rule": ["mean", "median"], "script.step-size": [0.001, 0.2]}, "seeds": 1}
    sweep(study | {"target": {"accuracy": "80%"}}, out="study", quiet=True)
    rows = csv_rows("study/results.csv")
    alone = run_script(**BASE | {"script": "train.py --epochs 2 --step_size 0.2", "rule": "median"}).summary
    assert [row["reached_target"] for row in rows] == ["False", "True"] * 2
    assert (rows[3]["model_sha256"], float(rows[3]["accuracy"])) == (alone["model_sha256"], alone["accuracy"])
    assert len({row["model_sha256"] for row in rows}) == 4
    assert f"{alone['accuracy']:.1f}" in Path("study/table.tex").read_text()
    assert [row["call"] for row in csv_rows("study/curves.csv")] == ["1", "2"] * 4

    with pytest.raises(BadInput, match="Did you mean 'accuracy'"):
        sweep(study | {"target": {"test_accuracy": "80%"}}, out="study", quiet=True)
    assert len(cells_here) == 4
    script(WITH_ARGUMENTS + "# edited\n")
    sweep(study, out="study", quiet=True)
    assert len(cells_here) == 8


@pytest.mark.usefixtures("cells_here", "unpainted")
def test_an_argument_is_tuned_by_a_logged_column():
    script(WITH_ARGUMENTS + "mesh.log(**{'Test/Loss': 0.5, 'byz': 5})")
    study = {"base": BASE, "seeds": 1, "tune": {"script.step_size": [0, 0.2], "by": "val_loss"}}
    (row,) = sweep(study | {"target": {"Test/Loss": 1}}, out="study", quiet=True).results
    assert (row["target"], row["reached_target"], row["max_logged_byz"]) == ("Test/Loss <= 1", True, 5)
    assert [row["chosen"] for row in csv_rows("study/tuning.csv")] == ["False", "True"]
    with pytest.raises(BadInput, match="val"):
        sweep(study | {"tune": {"script.step_size": [0, 0.2]}}, out="other", quiet=True)


@pytest.mark.usefixtures("cells_here", "unpainted")
def test_a_script_has_the_references_that_need_no_server():
    script(WITH_ARGUMENTS)
    base = BASE | {"script": "train.py --epochs 1 --step_size 0.2", "agents": 4, "byz": 1, "rule": "tm"}
    study = sweep({"base": base, "references": "alone, no-attack"}, out="study", quiet=True)
    assert [line["label"] for line in study.table] == ["tm", "alone", "no attack"]
    assert [row["bytes_sent"] > 0 for row in study.results] == [True, False, True]
    with pytest.raises(BadInput, match=r"The reference fedavg cannot run.*runs a script. Remove it from `references`"):
        sweep({"base": base, "references": "fedavg"}, out="other")


def test_the_shipped_sweep_has_at_most_ten_lines():
    path = EXAMPLES / "scripts" / "cnn.yaml"
    assert len(path.read_text().splitlines()) <= 10
    assert read_sweep(path).grids[0]["rule"] == ["mean", "tm"]


@pytest.mark.usefixtures("tiny", "few_probes", "cells_here", "unpainted")
def test_an_audit_judges_a_script_by_the_column_that_it_is_told(monkeypatch):
    monkeypatch.setattr(command, "QUICK", replace(command.QUICK, seeds=1))
    monkeypatch.setattr(scenarios, "FIXED", ("gaussian",))
    job = {"script": f"{script(WITH_ARGUMENTS)} --epochs 2 --step_size 0.2", "quick": True, "quiet": True}
    with pytest.raises(BadInput, match="--judge"):
        audit("mean", **job)
    with pytest.raises(BadInput, match="Did you mean 'accuracy'"):
        audit("mean", **job, judge="test_accuracy", out="wrong")
    audit("mean", **job, judge="accuracy", out="audit")
    (row,) = (row for row in csv_rows("audit/audit.csv") if row["rule"] == "mean")
    assert row["worst_attack"] == "gaussian"
    assert float(row["accuracy"]) < 0.9 < float(row["accuracy"]) - float(row["minus_absent"]) <= 1


def test_an_attacker_changes_its_shard_in_every_form_and_nobody_elses():
    body = """
    import datasets, pandas as pd
    from torch.utils.data import Subset, TensorDataset
    mesh, rows = byzmesh.join(), torch.arange(90)
    names = np.array(["ant", "bee", "cat"])[Y]
    table = datasets.Dataset.from_dict({"row": rows.tolist(), "label": Y.tolist()}).with_format("torch")
    forms = {
        "arrays": zip(*mesh.shard(rows, Y)),
        "names": ((row, ["ant", "bee", "cat"].index(name)) for row, name in zip(*mesh.shard(rows, names))),
        "series": zip(*mesh.shard(rows, pd.Series(Y))),
        "lazy": mesh.shard(Subset(TensorDataset(rows, Y), range(90))),
        "dicts": (each.values() for each in mesh.shard([{"x": n, "label": n % 3} for n in range(90)])),
        "table": (each.values() for each in mesh.shard(table)),
    }
    save(**{name: [[int(row), int(label)] for row, label in pairs] for name, pairs in forms.items()})
    assert Y.tolist() == [n % 3 for n in range(90)] == [int(each["label"]) for each in table]
    mesh.mix(torch.zeros(1))
    """
    seen = facts(run_script(body, agents=2, byz_ids=[1], rule="mean", attack="label-flip"))
    assert sorted(row for each in seen.values() for row, _ in each["arrays"]) == list(range(90))
    for n, forms in seen.items():
        assert list(forms.values()) == [[[row, 2 - row % 3 if n else row % 3] for row, _ in forms["arrays"]]] * 6
