"""Trust, comparisons and the TensorBoard mirror."""

import csv
from pathlib import Path

import pytest
from harness import run_blobs

import launcher
from launcher import BadInput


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


def test_compare_shows_what_differs_and_never_overwrites(capsys):
    runs = [
        run_blobs(transport="inproc", byz=2, rule=rule, out=f"<{rule}>", rounds=k)
        for rule, k in (("mean", 40), ("tm", 20))
    ]
    page = launcher.compare([each.folder for each in runs], "both.html").read_text()
    assert all(
        text in page for text in ("&lt;tm&gt; (rule tm, rounds 20)", "end at different rounds", "data:image/svg")
    )
    assert "<tm>" not in page
    assert f"{runs[0].summary['test_loss']:.4f}" in capsys.readouterr().out
    for folders, message in (
        (["<mean>", "<tm>"], "never overwritten"),
        (["<tm>", "./<tm>"], "different"),
        (["<tm>", "."], "no run"),
    ):
        with pytest.raises(BadInput, match=message):
            launcher.compare(folders, "both.html")
    assert Path("both.html").read_text() == page


def test_tensorboard_holds_each_round_once_also_after_a_resume():
    events = pytest.importorskip("tensorboard.backend.event_processing.event_file_loader")
    results = launcher.resume(
        run_blobs(transport="inproc", tensorboard=True).folder, rounds=60, quiet=True, no_report=True
    )
    (path,) = (results.folder / "tensorboard").iterdir()
    values = [
        (event.step, value) for event in events.EventFileLoader(str(path)).Load() for value in event.summary.value
    ]
    found = [(k, value.tensor.float_val[0]) for k, value in values if value.tag == "test_loss"]
    assert found == [(row["round"], pytest.approx(row["test_loss"])) for row in results.metrics]
