"""From a sweep to a paper: tables, plots, labels, baselines and provenance. Cells run in this process."""

import json
import shutil
import subprocess
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest
from harness import BLOBS, SECONDS, csv_rows, plugin
from scipy import stats

import byzmesh
from byzmesh import BadInput
from byzmesh.core import provenance
from byzmesh.runlog.reports import plots, sweep_page
from launcher.studies import plotting

pytestmark = pytest.mark.usefixtures("cells_here")
BASE = BLOBS | {"agents": 4, "p": 1, "byz": 1, "partition": "iid", "rounds": 6, "eval_every": 2}
BESIDE = ("worst_test_accuracy", "test_accuracy")
HOSTILE = r"_a&b 5% $y_$ #1 {\x} ~^ <i>|β²"
MINE = "def mine(own, inbox, ctx, *, share: float = 0.5):\n    return own + share * (inbox.median(dim=0).values - own)"


@pytest.fixture
def undrawn(monkeypatch):
    """Laying figures out takes most of a small sweep's time. Gives what the plots would have been made of."""
    asked = []
    monkeypatch.setattr(sweep_page, "parts", lambda *_: [])
    monkeypatch.setattr(plots, "picture", lambda *given: asked.append(given) or (b"/Creator (byzmesh)", []))
    return asked


def sweep(out="out", old_cells=None, **sections):
    return byzmesh.sweep({"base": BASE} | sections, out, old_cells=old_cells)


def test_from_a_rule_in_a_file_to_a_document(capsys, monkeypatch):
    monkeypatch.setenv("COLUMNS", "80")
    Path("s.yaml").write_text(
        f"base: {json.dumps(BASE)}\ngrid:\n  rule: [mean, tm, '{plugin(MINE)}']\n  attack: [sign-flip, gaussian]\n"
        f"seeds: 2\nbaseline: {{Rule: TM}}\nlabels:\n  Sign-Flip: '{HOSTILE}'\n  rule: {{mean: '[Avg]'}}\n"
    )
    study = byzmesh.sweep("s.yaml", "out")
    for line in study.table:
        ours, base = (
            [row["test_accuracy"] for row in study.results if (row["rule"], row["attack"]) == (rule, line["attack"])]
            for rule in (line["rule"], "tm")
        )
        assert line["test_accuracy"] == pytest.approx(np.mean(ours))
        if line["rule"] != "tm":
            wanted = np.mean(ours) - np.mean(base), stats.t.ppf(0.975, 1) * stats.sem(np.subtract(ours, base))
            assert (line["test_accuracy_difference"], line["test_accuracy_difference_margin"]) == pytest.approx(wanted)
    assert [row["label"] for row in csv_rows("out/table.csv")][-2:] == [f"{HOSTILE}, mine", "gaussian, mine"]
    latex, shown = Path("out/table.tex").read_text(), capsys.readouterr().out.splitlines()[:-1]
    assert r"\_a\&b 5\% \$y\_\$ \#1 \{\textbackslash{}x\}" in latex
    assert all(text in latex for text in ("{[Avg]} &", "{mine} &", "minus tm"))
    assert r"\<i\>\|β²" in Path("out/table.md").read_text()
    assert "<i>" not in Path("out/report.html").read_text() + study._repr_html_()
    assert max(map(len, shown)) <= 80
    assert sum(line.count(" ± ") for line in shown) == 3 * 10
    for name, points in (("1col", b"237.6"), ("2col", b"496.8")):
        assert b"/MediaBox [ 0 0 " + points in Path(f"out/plot-{name}.pdf").read_bytes()
    if shutil.which("pdflatex"):
        command = ["pdflatex", "-interaction=nonstopmode", "-no-shell-escape", "preview.tex"]
        done = subprocess.run(command, cwd="out", capture_output=True, text=True, errors="replace", timeout=SECONDS)
        assert (done.returncode, "Missing character" in done.stdout) == (0, False), done.stdout


def test_a_dict_takes_objects_ranges_and_arrays(undrawn):
    def halfway(own, inbox, ctx):
        return (own + inbox.mean(dim=0)) / 2

    grid = {"Rule": ("mean", halfway), "lr": np.array([0.1, 0.2])}
    given = {"base": byzmesh.Experiment(**BASE), "grid": grid, "seeds": range(3, 5), "baseline": halfway}
    study = byzmesh.sweep(given | {"labels": {halfway: "Ours", "lr": "α"}})
    frame = study.frame("table")
    assert list(frame["label"]) == ["α = 0.1, mean", "α = 0.2, mean", "α = 0.1, Ours", "α = 0.2, Ours"]
    assert list(frame["test_loss_difference"].isna()) == [False, False, True, True]
    assert (list(study.frame()["seed"]), len(study.frame("curves"))) == ([3, 4] * 4, 8 * 4)
    assert byzmesh.sweep(given | {"seeds": 9}, dry_run=True).folder == study.folder
    assert byzmesh.sweep(given | {"base": BASE | {"rounds": 7}}, dry_run=True).folder != study.folder
    with pytest.raises(BadInput, match="Did you mean 'curves'"):
        study.frame("curve")


def test_last_averages_evaluations_and_a_grid_may_have_its_own_seeds(undrawn):
    study = sweep(grid=[{"rule": "tm"}, {"rule": "none", "seeds": [7]}], seeds=2, last=2, show="Test-Loss")
    late = [row for row in study.curves if row["round"] >= 4]
    wanted = [np.mean([row["test_loss"] for row in late[:4]]), np.mean([row["test_loss"] for row in late[4:]])]
    assert [line["test_loss"] for line in study.table] == pytest.approx(wanted)
    assert [row["seed"] for row in study.results] == [0, 1, 7]
    assert "test loss" in Path("out/table.md").read_text()


def test_a_control_is_the_baseline_of_every_attack(undrawn):
    grids = [{"byz": 0, "rule": ["tm", "ios"]}, {"byz": 1, "rule": ["tm", "ios"], "attack": ["alie", "sign-flip"]}]
    table = sweep(grid=grids, baseline={"byz": 0}).table
    clean = {line["rule"]: line["test_loss"] for line in table[:2]}
    for line in table[2:]:
        assert line["test_loss_difference"] == pytest.approx(line["test_loss"] - clean[line["rule"]])


@pytest.mark.parametrize(
    ("sections", "message"),
    [
        ({"baseline": "iso"}, "Unknown baseline 'iso'. Did you mean 'ios'"),
        ({"baseline": {"attack": "alie"}}, "must be one that the grid varies"),
        ({"baseline": {"rule": ["tm", "ios"]}}, "one value for each setting"),
        ({"labels": {"tm": "ios"}}, "Two values of rule would be called 'ios'"),
        ({"labels": {"tm": None}}, "must be text"),
        ({"grid": {"byz": [0, 1], "lr": [0.1, 1], "rule": "tm"}, "labels": {1: "x"}}, "Write byz=1 or lr=1"),
        ({"last": 0}, "how many evaluations"),
        ({"grid": {"byz": [0, 1], "local_steps": [1, 2], "rule": "tm"}, "baseline": 1}, "could mean several"),
        ({"grid": [{"rule": "mean"}, {"rule": "scc", "rule.tau": [1, 2]}], "baseline": "scc"}, "Add rule.tau to it"),
    ],
)
def test_what_cannot_be_meant_is_refused_before_any_cell_runs(sections, message):
    with pytest.raises(BadInput, match=message):
        sweep(**{"grid": {"rule": ["tm", "ios"]}} | sections)
    assert not Path("out").exists()


def test_what_will_be_missing_is_said_beforehand(capsys):
    grids = [{"byz": 0, "rule": "mean"}, {"byz": 1, "rule": "tm"}]
    byzmesh.sweep({"base": BASE, "grid": grids, "baseline": "mean", "show": "test_acuracy"}, dry_run=True)
    said = capsys.readouterr().err
    assert ("such as byz = 1, tm, get no difference" in said, "Did you mean 'test_accuracy'" in said) == (True, True)


def test_values_that_differ_only_in_an_option_or_a_closure_stay_apart(undrawn, capsys):
    def shrinking(share):
        return lambda own, inbox, ctx: own * share

    first, second = shrinking(1.0), shrinking(0.5)
    grid = {"partition": ["dirichlet:beta=0.1", "dirichlet:beta=10"], "rule": [first, second]}
    study = sweep(grid=grid, labels={first: "A", second: "B ✓"}, show="seconds", target={"test_loss": 1})
    wanted = [f"dirichlet:beta={beta}, {rule}" for beta in (0.1, 10.0) for rule in ("A", "B ✓")]
    assert ([line["label"] for line in study.table], len({row["model_sha256"] for row in study.results})) == (wanted, 4)
    assert (undrawn[-1][1].metric, "pdfLaTeX lacks ✓" in capsys.readouterr().err) == ("local_test_accuracy", True)
    assert [line["label"].split(", ")[1] for line in sweep(grid=grid).table[:2]] == ["lambda (1)", "lambda (2)"]


@pytest.mark.parametrize("metric", [["test_accuracy", "membership_auc"], "test-accuracy, membership_auc"])
def test_each_of_several_metrics_has_its_panels_and_its_own_axis(unpainted, metric):
    base = BASE | {"attack": "curious", "samples": 20, "batch_size": 5, "privacy": "noise=1"}
    study = sweep(base=base, grid={"privacy.noise": [1, 4], "lr": [0.1, 0.2, 0.3]})
    page = byzmesh.plot("out", metric, "epsilon", panels="lr", figure="1col")
    assert [axes.get_title() for axes in page.axes] == ["lr = 0.1", "lr = 0.2", "lr = 0.3"] * 2
    for name, some in (("test_accuracy", page.axes[:3]), ("membership_auc", page.axes[3:])):
        drawn = [y for axes in some for y in axes.lines[0].get_ydata()]
        assert sorted(drawn) == pytest.approx(sorted(row[name] for row in study.results))
        assert len({axes.get_ylim() for axes in some}) == 1
    assert page.axes[0].get_ylim() != page.axes[3].get_ylim()
    assert (page.axes[3].get_ylabel(), len(page.axes[3].patches)) == ("membership AUC", 1)
    with pytest.raises(BadInput, match="only one of these metrics"):
        byzmesh.plot("out", metric, ylim="0,50")


def test_a_logged_name_with_a_comma_is_one_metric(undrawn):
    rule = plugin("def mine(own, ctx):\n    ctx.log('norm, mean', 1.0)\n    return own")
    sweep(grid={"rule": [rule]})
    byzmesh.plot("out", "norm, mean")
    assert (undrawn[-1][1].metric, undrawn[-1][1].others) == ("norm, mean", ())


@pytest.mark.parametrize("x", ["rounds", "lr"])
def test_a_reference_stays_in_the_panels_of_the_metrics_that_it_has(unpainted, x):
    study = sweep(base=BASE | {"attack": "curious"}, grid={"lr": [0.1, 0.2]}, references=["centralized"])
    page = byzmesh.plot("out", "membership_auc,test_accuracy", x, where="lr=0.1", figure=True)
    (wanted,) = (row["test_accuracy"] for row in study.results if row["reference"] and row["lr"] == 0.1)
    leakage, accuracy = page.axes
    assert pytest.approx(wanted) in [line.get_ydata()[-1] for line in accuracy.lines]
    assert leakage.get_xlim() == accuracy.get_xlim()


@pytest.mark.parametrize(("more", "is_said"), [({}, True), ({"tolerance": 1}, False), ({"rule": "mean"}, False)])
def test_the_caption_says_that_a_rule_without_attackers_assumes_none(undrawn, more, is_said):
    sweep(base=BASE | {"rule": "tm"} | more, grid={"attack": ["absent", "alie"]})
    assert ("no neighbour attacks (b = 0)" in Path("out/table.md").read_text()) == is_said


def test_table_and_plot_say_that_the_bytes_of_a_users_server_are_left_out(undrawn):
    source = "import byzmesh\nfrom byzmesh.algorithms.fedavg import fedavg\n@byzmesh.Profile(server='equal')\n"
    central = plugin(source + "def mine(agent):\n    yield from fedavg(agent)")
    sweep(base=BLOBS | {"agents": 3, "rounds": 2}, grid={"algorithm": ["dsgd", central]}, show=["bytes_sent"])
    assert ("without a server's" in Path("out/table.md").read_text(), undrawn[-1][1].has_server) == (True, True)


def test_plot_redraws_by_the_users_choice(undrawn, cells_here):
    sweep(grid={"rule": ["tm", "ios"], "lr": [0.1, 0.2], "attack": ["alie", "gaussian"]})
    assert undrawn[-1][1] == plots.Plot("local_test_accuracy", "round", ["rule"], ["lr", "attack"], BESIDE)
    paths = byzmesh.plot("out", "Test-Loss", "lr", lines="attack", where={"rule": "ios"})
    rows, plot = undrawn[-1][:2]
    assert (plot, {row["rule"] for row in rows}, len(rows)) == (
        plots.Plot("test_loss", "lr", ["attack"], []),
        {"ios"},
        4,
    )
    assert [path.name for path in paths] == [f"plot-Test-Loss-lr-lines-attack-rule=ios-{n}col.pdf" for n in (1, 2)]
    byzmesh.plot("out", x="seconds", panels="rule")
    assert undrawn[-1][1] == plots.Plot("local_test_accuracy", "measured seconds", ["lr", "attack"], ["rule"], BESIDE)
    Path("mine-1col.pdf").write_text("the user's")
    for flags, message in (
        ({"lines": "rule", "panels": "lr"}, "attack varies too"),
        ({"x": "lr", "lines": "lr"}, "named twice"),
        ({"metric": "test_acuracy"}, "Did you mean 'test_accuracy'"),
        ({"where": "rule=krum"}, "Unknown value of rule"),
        ({"out": "mine.pdf"}, "not overwritten"),
    ):
        with pytest.raises(BadInput, match=message):
            byzmesh.plot("out", **flags)
    Path("out/results.csv").write_text(Path("out/results.csv").read_text(), encoding="utf-8-sig")
    assert byzmesh.plot("out", out="figures/")[0] == Path("figures/plot-1col.pdf")
    Path("out/layout.json").unlink()  # as in a folder of the release
    byzmesh.plot("out", x="bytes")
    assert (undrawn[-1][1].lines, len(cells_here)) == (["rule"], 8)


@pytest.mark.parametrize("x", ["round", "bytes", "seconds", "lr", "rule"])
def test_a_plot_holds_the_means_over_seeds(x, monkeypatch):
    with monkeypatch.context() as patch:
        patch.setattr(sweep_page, "parts", lambda *_: [])
        patch.setattr(plotting, "write", lambda *_: ([], []))
        study = sweep(grid={"rule": ["tm", "ios"], "lr": [0.2, 0.01]}, seeds=2)
    figures = []
    monkeypatch.setattr(plots.PdfPages, "savefig", lambda self, figure: figures.append(figure))
    byzmesh.plot("out", "test_loss", x)
    drawn = [line.get_ydata() for axes in figures[0].axes for line in axes.lines]
    ends = [float(y) for line in drawn for y in (line if x in ("lr", "rule") else line[-1:])]
    assert sorted(ends) == pytest.approx(sorted(line["test_loss"] for line in study.table))


def test_cells_of_other_code_are_redone_unless_that_is_slow_or_they_are_kept(undrawn, cells_here, capsys, monkeypatch):
    first = sweep(grid={"rule": ["tm"]}).results[0]
    old = Path(f"out/cells/{first['cell']}.json")
    before = old.read_text()
    version, code, _, *rest = provenance._installed()
    monkeypatch.setattr(provenance, "_installed", lambda: (version, code, "9.9", *rest))
    grid = {"rule": ["tm", "ios"]}
    sweep(grid=grid, old_cells="keep")
    assert ("other code" in capsys.readouterr().err, len(cells_here)) == (False, 2)
    assert [share["cells"] for share in json.loads(Path("out/provenance.json").read_text())["shares"]] == [1, 1]
    assert "other code" in Path("out/report.html").read_text()
    assert r"\footnotesize Mixes runs of different versions of torch." in Path("out/table.tex").read_text()
    with monkeypatch.context() as patch:
        patch.setattr("launcher.studies.old_cells.MOST_SECONDS", 0)
        with pytest.raises(BadInput, match=r"would take about .* `--old-cells redo`"):
            sweep(grid=grid)
        assert ("1 cell(s) were made by other code" in capsys.readouterr().err, len(cells_here)) == (True, 2)
        assert sweep(grid=grid, old_cells="redo").results[0] == first
    assert (len(cells_here), next(Path("out/cells/replaced").glob("*/*.json")).read_text()) == (3, before)
    assert "other code" not in Path("out/report.html").read_text()
    assert "Mixes" not in Path("out/table.tex").read_text()
    old.write_text(json.dumps({key: value for key, value in json.loads(before).items() if key != "made_with"}))
    sweep(grid=grid)  # as the release stored it
    assert ("1 by an earlier byzmesh" in capsys.readouterr().err, len(cells_here)) == (True, 4)


def test_a_run_records_what_made_each_part_of_it(monkeypatch):
    results = byzmesh.run(byzmesh.Experiment(**BASE, transport="inproc", no_report=True))
    (made,) = results.summary["made_with"]
    assert (made["numpy"], made["gpus"], bool(made["cpu"])) == (np.__version__, [], True)
    assert byzmesh.resume(results.folder, 8, no_report=True).summary["made_with"] == [made]
    later = replace(provenance.Provenance(**made), python="4.0")
    monkeypatch.setattr("launcher.api.moving.provenance_of", lambda settings: later)
    assert byzmesh.resume(results.folder, 9, no_report=True).summary["made_with"] == [made, made | {"python": "4.0"}]


@pytest.mark.parametrize("name", ["mine", "mine.py", "mine.py:mine"])
def test_a_label_and_a_baseline_need_not_repeat_the_options(undrawn, name):
    rules = ["scc:tau=0.3", f"{plugin(MINE)}:share=0.8"]
    sweep(grid={"rule": rules}, seeds=2, labels={name: "Ours"}, baseline="scc")
    table = Path("out/table.md").read_text()
    assert ("Ours" in table, "share" in table, "minus scc" in table) == (True, False, True)
