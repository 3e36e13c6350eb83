"""Sweeps with a target or a clock, and what the other studies make of the settings about time."""

import json
from pathlib import Path
from types import SimpleNamespace

import pytest
from harness import BLOBS, blobs, csv_rows, plugin

import byzmesh
from byzmesh import BadInput, Experiment
from byzmesh.core.timing import ENDLESS
from byzmesh.runlog.reports import plots, study_charts, sweep_page
from launcher.config.experiment import ReleasedExperiment
from launcher.studies.cell_runs import run_cell
from launcher.studies.cells import Cell

pytestmark = pytest.mark.usefixtures("cells_here")
THREE = {"agents": 3, "topology": "complete", "partition": "iid", "rounds": 8, "eval_every": 2}


@pytest.fixture(autouse=True)
def drawn(monkeypatch):
    """The figures of a sweep's page. Laying them out would take most of the time."""
    figures = []
    monkeypatch.setattr(sweep_page, "as_url", lambda figure: figures.append(figure) or "data:,")
    monkeypatch.setattr(study_charts, "finish", lambda figure: None)
    monkeypatch.setattr(plots, "WIDTHS", {})
    return figures


def sweep(text, out="out", **base):
    Path("s.yaml").write_text(f"base: {json.dumps(BLOBS | THREE | base)}\n{text}")
    return byzmesh.sweep("s.yaml", out)


def test_a_target_is_read_from_cached_cells_and_a_sweep_over_latencies_repeats(cells_here, capsys):
    grid = "grid: {link: [delay=10ms, delay=1s]}\nseeds: 2\n"
    plain = sweep(grid)
    losses = sorted(row["test_loss"] for row in plain.results[:2])
    study = sweep(f"{grid}target: {{test_loss: {losses[1] + 0.05}}}")
    for row, delay in zip(study.results, (0.01, 0.01, 1, 1), strict=True):
        own = [each for each in study.curves if each["cell"] == row["cell"]]
        first = next(each for each in own if each["test_loss"] <= losses[1] + 0.05)
        assert (row["rounds_to_target"], row["bytes_to_target"]) == (first["round"], first["bytes_sent"])
        assert row["seconds_to_target"] == pytest.approx(delay * first["round"])
        assert (row["reached_target"], row["clock"]) == (True, "simulated")
    mean = sum(row["seconds_to_target"] for row in study.results[2:]) / 2
    assert float(csv_rows("out/target.csv")[1]["seconds_to_target"]) == pytest.approx(mean)
    assert "simulated seconds" in capsys.readouterr().out

    between = f"{grid}target: {{test_loss: {sum(losses) / 2}}}"
    assert {row["reached_target"] for row in sweep(between).results} == {True, False}
    assert len(cells_here) == 4
    means = csv_rows("out/target.csv")
    assert {(row["runs"], row["reached"], row["seconds_to_target"]) for row in means} == {("2", "1", "")}
    assert "1 of 2" in capsys.readouterr().out
    assert "1 of 2" in Path("out/report.html").read_text()
    sweep(between, "again")
    for name in ("results", "curves", "target"):
        assert Path(f"again/{name}.csv").read_text() == Path(f"out/{name}.csv").read_text()


def test_cells_with_a_duration_are_tuned_and_aligned_by_time(drawn):
    timed = {"rounds": None, "duration": "40ms", "eval_interval": "10ms", "sync": "async"}
    timed |= {"compute": ["time=4ms,jitter=3ms", "1:time=25ms"], "churn": "2:leave=3"}
    study = sweep("tune: {lr: [1e-9, 0.2]}\nseeds: 2\ntarget: {test_accuracy: 0%}", **timed)
    assert [(row["tuned_lr"], row["seconds"], row["seconds_to_target"]) for row in study.results] == [
        (0.2, 0.04, 0)
    ] * 2
    first = study.curves[:5]
    assert first[0]["round"] == first[1]["round"]  # the slowest has not stepped yet
    own = csv_rows(f"out/cells/{first[0]['cell']}/agents.csv")
    for row in first:
        losses = [float(each["test_loss"]) for each in own if float(each["seconds"]) == row["seconds"]]
        assert row["local_test_loss"] == pytest.approx(sum(losses) / row["honest_agents"])
    figure, gaps = drawn
    assert {axes.get_xlabel() for axes in (*figure.axes, *gaps.axes)} == {"simulated seconds"}
    x, y = gaps.axes[2].lines[0].get_data()
    assert list(x) == pytest.approx([0, 0.01, 0.02, 0.03, 0.04])
    assert y[1] == pytest.approx((study.curves[1]["test_loss"] + study.curves[6]["test_loss"]) / 2)


def test_clocks_are_never_mixed_and_a_logged_column_keeps_its_name(drawn, capsys):
    rule = plugin("def mine(own, ctx):\n    ctx.log('seconds', 7)\n    return own\n")
    study = sweep(f"grid: [{{compute: time=1s, rule: '{rule}'}}, {{rule: mean, transport: zmq}}]")
    assert [(row["clock"], row.get("seconds")) for row in study.results] == [("simulated", 7), ("measured", None)]
    assert study.results[0]["elapsed_seconds"] == 8 > study.results[1]["elapsed_seconds"]
    lines = {f.axes[0].get_xlabel(): len({line.get_label() for axes in f.axes for line in axes.lines}) for f in drawn}
    assert lines == {"round": 2, "simulated seconds": 1, "measured seconds": 1}
    assert "cannot be compared" in capsys.readouterr().err


def test_a_cell_that_was_stored_without_time_is_kept_and_says_so(cells_here, capsys):
    assert not {"seconds", "clock"} & sweep("").results[0].keys()
    (path,) = Path("out/cells").glob("*.json")
    stored = json.loads(path.read_text())
    del stored["clock"]
    stored["metrics"] = [{key: row[key] for key in row if key != "seconds"} for row in stored["metrics"]]
    path.write_text(json.dumps(stored))
    (row,) = sweep("grid: {rounds: [8]}\ntarget: {test_loss: 99}").results
    assert (row["rounds_to_target"], row["seconds_to_target"], len(cells_here)) == (0, None, 1)
    out, err = capsys.readouterr()
    assert "8 1 of 1 n/a 0 0 B" in " ".join(out.split())
    assert "kept no time" in err


def test_cells_in_one_process_share_the_virtual_clock(capsys):
    study = sweep("grid: {sync: [full, async]}")
    assert [(row["clock"], row["seconds"]) for row in study.results] == [("simulated", pytest.approx(0.008))] * 2
    assert "warning" not in capsys.readouterr().err


def test_only_rounds_that_are_given_limit_a_cell_with_a_duration(capsys):
    for given, most in (({}, ENDLESS), ({"rounds": 2000}, 2000)):
        assert Experiment(**Cell.of(Experiment(duration="1h", **given)).settings).most_rounds == most
    old, new = (Cell.of(kind(rounds=2000, byz=2, link="loss=0.1")).key for kind in (ReleasedExperiment, Experiment))
    assert old == "2cd0b11a247d26fb" != new  # as in version 0.1.0, whose defaults were others
    base = BLOBS | THREE | {"rounds": None, "duration": "1h", "compute": "time=100ms"}
    Path("s.yaml").write_text(f"base: {json.dumps(base)}")
    byzmesh.sweep("s.yaml", dry_run=True)
    assert "108,000 gradient steps" in capsys.readouterr().err


def test_a_simulated_cell_that_was_cut_short_gives_what_an_unbroken_one_does(tmp_path, monkeypatch):
    cell = Cell.of(blobs(**THREE, transport="inproc", sync="async", link="delay=3ms", checkpoint_every=4))
    with monkeypatch.context() as patch:
        patch.setattr(
            "launcher.studies.cell_runs.shutil", SimpleNamespace(rmtree=lambda path: None)
        )  # the checkpoints stay
        unbroken = run_cell(cell, tmp_path / "cell")
    for path in [*tmp_path.glob("cell/agents/*/*/0000008.*"), tmp_path / "cell/gathered/0000008.json"]:
        path.unlink()
    assert run_cell(cell, tmp_path / "cell") == unbroken
    assert unbroken.status == "finished"


@pytest.mark.parametrize(
    ("study", "settings", "message"),
    [
        (byzmesh.stability, {"duration": "1s"}, "--duration"),
        (byzmesh.stability, {"churn": "1:leave=2,join=4"}, "--churn"),
        (byzmesh.stability, {"sync": "async", "transport": "zmq"}, "--sync async on zmq"),
        (byzmesh.cooperation, {"duration": "1s"}, "--duration"),
        (byzmesh.cooperation, {"churn": "1:leave=7"}, r"--churn, agent\(s\) 1 are away"),
    ],
)
def test_a_study_refuses_what_would_make_it_wrong(cells_here, study, settings, message):
    with pytest.raises(BadInput, match=message):
        study(blobs(**THREE | settings))
    assert not cells_here


def test_twins_in_simulated_time_differ_by_their_sample_alone(monkeypatch):
    monkeypatch.setattr("byzmesh.runlog.reports.study_charts.stability_chart", lambda rows: "")
    experiment = blobs(**THREE, sync="async", compute="time=4ms,jitter=3ms", link="delay=5ms,jitter=4ms")
    assert {row["stability"] for row in byzmesh.stability(experiment, 1, control=True).results} == {0}


def test_an_agent_alone_is_away_in_the_same_rounds(cells_here, monkeypatch):
    monkeypatch.setattr("byzmesh.runlog.reports.study_charts.cooperation_chart", lambda rows: "")
    churn = ["1:leave=2,join=4", "2:leave=3"]
    study = byzmesh.cooperation(blobs(**THREE, byz_ids=[2], churn=churn, sync="async"))
    assert [row["agent"] for row in study.results if row["own_cooperating_loss"]] == [0, 1]
    assert (cells_here[1].given.churn, cells_here[1].given.sync) == ((churn[0],), "full")


def test_topology_says_that_it_leaves_churn_out():
    (warning,) = byzmesh.topology(Experiment(churn="1:join=5", dry_run=True, quiet=True))["warnings"]
    assert "--churn is left out" in warning
