"""Whom the rules distrusted."""

import csv

import pytest
from harness import run_blobs


def test_trust_names_the_attackers_from_their_start_and_counts_mistakes():
    job = {"agents": 5, "p": 1, "byz_ids": [4], "attack": "gaussian:std=50,start=20", "transport": "inproc"}
    results = run_blobs(eval_every=10, no_report=False, **job)
    rows = list(csv.DictReader((results.folder / "trust.csv").read_text().splitlines()))
    late = [row for row in rows if int(row["round"]) > 20]
    assert (len(rows), {row["rounds"] for row in rows}) == (4 * 4 * 4, {"10"})
    assert {(row["role"], float(row["kept"]), row["distrusted"]) for row in late} == {
        ("honest", 0.25, "0"),
        ("byzantine", 0, "10"),
    }
    # ios drops exactly one of four neighbours in each round, so before the attack it must err.
    expected = {"byzantine_distrusted": 1, "honest_distrusted": 80 / 560, "wrongly": 80 / 160}
    assert results.summary["trust"] == pytest.approx(expected)
    assert "50.0% of its distrust fell on honest" in (results.folder / "report.html").read_text()
    assert run_blobs(rule="tm", **job).summary["trust"] is None
