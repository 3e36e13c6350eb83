"""Draw one of the paper's figures."""

import io
from pathlib import Path

import matplotlib
from matplotlib.figure import Figure

from byzmesh.core.files import replacing
from byzmesh.runlog.reports import study_charts
from byzmesh.runlog.reports.charts import STYLE
from byzmesh.runlog.results.stats import Row, grouped, having, label
from launcher.studies.claims import CLAIMS, attacked, references


@matplotlib.rc_context(STYLE | {"pdf.fonttype": 42})
def draw(number: int, results: list[Row], curves: list[Row], stamp: str, data: str, stem: Path) -> None:
    """Write the PDF and the PNG. Its title is the name of its `data`, or the `stamp` of one that is scaled down."""
    figure = _panels(CLAIMS[number].layout, results, curves, 0.25)
    if stamp:
        figure.suptitle(stamp, x=0.01, ha="left", size=10, weight="bold", color="#D55E00")
    else:
        figure.suptitle(data, x=0.01, ha="left", size=10, parse_math=False)
    study_charts.finish(figure)
    for kind, metadata in (("pdf", {"CreationDate": None}), ("png", {})):
        figure.savefig(content := io.BytesIO(), format=kind, dpi=200 if kind == "png" else None, metadata=metadata)
        with replacing(stem.with_suffix(f".{kind}")) as file:
            file.write(content.getbuffer())


def _panels(layout: str, results: list[Row], curves: list[Row], headroom: float) -> Figure:
    if layout in ("beta", "samples"):
        partitions = grouped([{"partition": "dirichlet", **row} for row in curves], ["partition"])
        figure, grid = study_charts.panels([partition for (partition,) in partitions], headroom)
        for row, rows in zip(grid, partitions.values(), strict=True):
            # Round 0 is the same untrained model everywhere, and would squeeze the axes.
            trained = [each for each in rows if each["round"]]
            series = {label([layout], value): some for value, some in grouped(trained, [layout]).items()}
            study_charts.draw_curves(row, series)
    elif layout == "attacks-by-beta":
        rules = grouped(having(results, partition="dirichlet"), ["rule"])
        figure, grid = study_charts.panels([rule for (rule,) in rules], headroom)
        for row, rows in zip(grid, rules.values(), strict=True):
            series = {name: some for (name,), some in grouped(rows, ["attack"]).items()}
            study_charts.draw_points(row, series, "beta", True)
        for axes in grid[-1]:
            axes.set_xlabel("β")
    else:
        figure, grid = study_charts.panels([""], headroom + 0.4)
        series = {rule: some for (rule,), some in grouped(attacked(results), ["rule"]).items()}
        study_charts.draw_points(grid[0], series, "attack", False, references(results))
    return figure
