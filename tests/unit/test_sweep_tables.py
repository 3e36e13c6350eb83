"""Which figure of a table is bold, how figures and labels are written, and how axes are scaled."""

import io

import pytest
from matplotlib.figure import Figure
from rich.console import Console

from byzmesh.runlog.reports import typeset
from byzmesh.runlog.reports.charts import fit_after_start
from byzmesh.runlog.results.describe import listing
from byzmesh.runlog.results.layout import Layout
from byzmesh.runlog.results.means import best, by_point, means
from byzmesh.runlog.results.subtables import Entry, Subtable, subtables
from launcher.studies.cells import Outcome
from launcher.studies.labels import default_layout, matching
from launcher.studies.outputs import notes
from launcher.terminal.tables import terminal_tables


def runs(*values, rule="r", status="finished"):
    return [{"rule": rule, "seed": seed, "status": status, "m": value} for seed, value in enumerate(values)]


@pytest.mark.parametrize(
    ("rivals", "higher", "winner"),
    [
        ([runs(11, 51.1, 91), runs(10, 50, 90)], True, 0),  # far inside each other's intervals, but paired
        ([runs(11, 51.1, 91), runs(10, 50, 90)], False, 1),
        ([runs(11, 51.1, 91), runs(10, 50, 90), runs(12, 49, 91)], True, None),
        ([runs(5, 6), runs(5, 6)], True, None),
        ([runs(9), runs(1)], True, None),
        ([runs(9, 9)], True, None),
        ([runs(None, 99, status="diverged"), runs(1, 2)], True, 1),
        ([runs(None, 99, status="diverged")] * 2, True, None),
        ([runs(9, 9.1), runs(1, 1), runs(None, 99, status="diverged")], True, 0),
        ([runs(9, 9.1), runs(1, 1), runs(None, 1, status="failed")], True, None),
    ],
)
def test_the_best_must_be_told_apart_from_every_rival(rivals, higher, winner):
    rows = [row | {"rule": rule} for rule, rival in enumerate(rivals) for row in rival]
    assert best(by_point(rows, ["rule"], ["m"]), "m", higher) == (None if winner is None else (winner,))


def test_settings_keep_their_types_and_their_order_when_runs_are_grouped():
    rows = [row | {"peers": peers} for peers in (3, None, 2) for row in runs(1, 2)]
    table = means(rows, Layout(["peers"], [], ["m"]), ["m"], {}, None)
    assert [(repr(line["peers"]), line["seeds"]) for line in table] == [("3", 2), ("None", 2), ("2", 2)]


def test_a_table_is_bold_where_it_may_be_and_names_what_is_missing():
    rows = [*runs(3e6, 3.1e6, rule="a"), *runs(1, 1.02, rule="b"), *runs(None, None, rule="c", status="diverged")]
    rows += runs(2, 2.02, rule="d")
    layout = Layout(["rule"], [], ["m"])
    text = typeset.latex(subtables(means(rows, layout, ["m"], {"m": "lower"}, None), layout), "")
    assert r"{a} & $3.05{\cdot}10^{6} \pm 6.35{\cdot}10^{5}$" in text
    assert r"{b} & $\mathbf{1.01} \pm 0.13$" in text
    assert (text.count("mathbf"), "{c} & diverged" in text) == (1, True)
    assert "mathbf" not in typeset.latex(subtables(means(rows, layout, ["m"], {"m": None}, None), layout), "")


@pytest.mark.parametrize("columns", [1, 4, 9])
def test_the_terminal_breaks_no_number_and_drops_no_row(columns):
    rows = [(f"{'a long name ' * 4}{n}", [Entry("-1234.56", "100.25", True)] * columns) for n in range(30)]
    console = Console(file=io.StringIO(), width=80)
    for table in terminal_tables([Subtable("title " * 20, ["a heading that is long"] * columns, rows)], 80):
        console.print(table)
    assert console.file.getvalue().count("*-1234.56 ± 100.25") == 30 * columns


@pytest.mark.parametrize(
    ("values", "names"),
    [
        (["/a b/c+d/my.py:mine:k=2", "nnm+/a/x.py:other", "scc:tau=0.3"], ["mine:k=2", "nnm+other", "scc:tau=0.3"]),
        (["/a/one.py:f", "/a/two.py:f"], ["one.py:f", "two.py:f"]),
        (["/a/my.py:f", "/b/my.py:f"], ["a/my.py:f", "b/my.py:f"]),
        (["plugins/mine-0123456789ab.pkl", "tm"], ["mine", "tm"]),
    ],
)
def test_a_plugin_goes_by_its_function_unless_that_is_ambiguous(values, names):
    layout = default_layout(["rule"], [{"rule": value} for value in values], [])
    assert [layout.value("rule", value) for value in values] == names


@pytest.mark.parametrize("given", ["mine", "Mine", "mine.py", "rules/mine.py:mine", "/a/rules/mine.py:mine"])
def test_a_value_is_found_however_it_is_written(given):
    layout = default_layout(["rule", "lr"], [{"rule": "/a/rules/mine.py:mine", "lr": 0.001}], [])
    assert matching(layout, "rule", given) == ["/a/rules/mine.py:mine"]
    assert matching(layout, "lr", "1e_3") == matching(layout, "lr", "1E-3") == ["0.001"]


def test_a_value_is_not_taken_for_its_namesake():
    values = ["/a/v1/rule.py:rule", "nnm+/a/v2/rule.py:rule:k=1.0", "scc:tau=1.0"]
    layout = default_layout(["rule"], [{"rule": value} for value in values], [])
    assert [matching(layout, "rule", text) for text in ("./v1/rule.py", "nnm+v2/rule.py:k=1", "SCC:tau=1")] == [
        [value] for value in values
    ]
    assert matching(layout, "rule", "v3/rule.py") == []


def test_a_huge_figure_does_not_round_the_others_away():
    rows, layout = [*runs(900, 910, rule="a"), *runs(0.35, 0.36, rule="b")], Layout(["rule"], [], ["m"])
    (subtable,) = subtables(means(rows, layout, ["m"], {}, None), layout)
    assert [str(entry) for _, (entry,) in subtable.rows] == ["905 ± 64", "0.355 ± 0.064"]


def test_axes_are_scaled_to_what_follows_round_0():
    axes = Figure().subplots()
    axes.plot([0, 1, 2, 3], [0.1, 0.88, 0.9, 0.92])
    axes.fill_between([0, 1, 2, 3], [0, 0.87, 0.2, 0.9], [0.2, 0.9, 0.91, 0.93])
    fit_after_start(axes)
    low, high = axes.get_ylim()
    assert 0.85 < low < 0.87
    assert 0.93 < high < 0.94


def test_notes_that_differ_in_their_figures_count_as_one():
    texts = {"a": "The loss of agent 1 rose to 2.5.", "b": "The loss of agents 2, 3 rose to 1.00e+09."}
    outcomes = {key: Outcome("finished", warnings=[text]) for key, text in texts.items()}
    assert notes(outcomes) == ["The loss of agent 1 rose to 2.5. (cell a; the like in 2 of 2 cells)"]


def test_one_warning_for_the_agents_of_many_seeds_hides_no_other():
    thin = [f"The degree is at most 2b for agents {listing(range(n))}: too few." for n in (7, 2, 3, 4, 5, 6, 40, 2000)]
    outcomes = {str(seed): Outcome("finished", warnings=[text]) for seed, text in enumerate(thin)}
    outcomes["last"] = Outcome("finished", warnings=["No rule protects agents 1, 2."])
    assert notes(outcomes) == [
        "The degree is at most 2b for some agents: too few. (8 of 9 cells)",
        "No rule protects agents 1, 2. (1 of 9 cells)",
    ]
