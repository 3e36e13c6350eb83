"""A sweep's plots for a paper: as wide as one column and as two, with their data's name as title."""

import io
import math
import textwrap
import warnings
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from itertools import cycle
from typing import Any

import matplotlib
import numpy as np
from matplotlib.axes import Axes
from matplotlib.backends.backend_pdf import PdfPages
from matplotlib.figure import Figure
from matplotlib.lines import Line2D

from byzmesh.core import BadInput
from byzmesh.runlog.records.metrics import is_share
from byzmesh.runlog.reports.arrangement import Looks, Panel, Plot, arranged, in_common
from byzmesh.runlog.reports.charts import ERRORS, RED, STYLE, fit_after_start, log_scale, spans_decades, widest
from byzmesh.runlog.reports.plot_lines import LETTER, Painter
from byzmesh.runlog.reports.study_charts import in_legend, styles
from byzmesh.runlog.results.layout import Layout
from byzmesh.runlog.results.stats import Row

WIDTHS = {"1col": (3.3, 2), "2col": (6.9, 4)}
"""In inches, and in panels."""
MOST_ROWS = 4
"""Of panels on one page."""
CREATOR = "byzmesh"
SIGNATURES = {"pdf": b"/Creator (byzmesh)", "png": b"Creator\0byzmesh", "svg": b"<dc:title>byzmesh</dc:title>"}
"""By the kind of a file: what shows that it is one of these plots."""
REFERENCE_GREYS = ("0.0", "0.45", "0.25")
REFERENCE_DASHES = ((0, (1, 1.5)), (0, (5, 2)), (0, (5, 1.5, 1, 1.5)), "-", (0, (2.5, 2.5)))
REFERENCE_MARKERS = "_x+1234"
_STYLE: dict[Any, Any] = STYLE | {"font.size": 8, "axes.titlesize": 8, "pdf.fonttype": 42, "lines.linewidth": 1.1}
Styles = dict[tuple[bool, str], dict[str, Any]]
"""By whether a line is a reference, and by its name."""


def picture(rows: Sequence[Row], plot: Plot, layout: Layout, width: str, kind: str) -> tuple[bytes, list[str]]:
    """The file, and what to say of it. Against a setting there is a row per cell, and otherwise per evaluation."""
    content = io.BytesIO()
    with _drawing() as notes:
        pages = _pages(rows, plot, layout, width, MOST_ROWS if kind == "pdf" else None, notes)
        if kind == "pdf":
            with PdfPages(content, metadata={"Creator": CREATOR, "CreationDate": None}) as file:
                for page in pages:
                    file.savefig(page)
        else:
            undated = {"Date": None} if kind == "svg" else {}
            pages[0].savefig(content, format=kind, dpi=300, metadata={"Creator": CREATOR, **undated})
    return content.getvalue(), notes


def figure(rows: Sequence[Row], plot: Plot, layout: Layout, width: str) -> tuple[Figure, list[str]]:
    """The same on one page, for a user to go on with."""
    with _drawing() as notes:
        (page,) = _pages(rows, plot, layout, width, None, notes)
        page.draw_without_rendering()  # ticks are made late, and would otherwise take the user's style
    return page, notes


@contextmanager
def _drawing() -> Iterator[list[str]]:
    notes = list[str]()
    with matplotlib.rc_context(_STYLE), warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always")
        yield notes
    if any("Glyph" in str(each.message) for each in caught):
        notes.append("The plots' font lacks some characters of the labels. Set font.family in a matplotlibrc file.")


def _pages(
    rows: Sequence[Row], plot: Plot, layout: Layout, width: str, most_rows: int | None, notes: list[str]
) -> list[Figure]:
    """It adds to the `notes`."""
    inches, across = WIDTHS[width]
    groups = arranged(rows, plot, layout)
    has_room = len(groups) <= across
    beside = plot.beside if has_room else ()
    metrics = [plot.metric, *beside, *plot.others]
    panels = [(Painter(plot, layout, metric, rows), panel) for metric in metrics for panel in groups]
    if len(metrics) > 1 and has_room:
        across = len(metrics) if len(groups) == 1 and len(metrics) <= across else len(groups)
    per_page = across * most_rows if most_rows else len(panels)
    looks = _styles(groups, plot, layout)
    pages = [_page(panels[at : at + per_page], looks, inches, across) for at in range(0, len(panels), per_page)]
    drawn = list(zip((axes for page in pages for axes in page.axes), panels, strict=True))
    sharing = [[plot.metric, *plot.beside], *([metric] for metric in plot.others)]
    on_one_axis = [[each for each in drawn if each[1][0].metric in some] for some in sharing]
    for some in [[each] for each in drawn] if plot.looks.free_y else on_one_axis:
        notes += _scale(some, plot.looks)
    for panel in groups if plot.others else ():
        _align([axes for axes, (_, shown) in drawn if shown is panel])
    if len(pages) > 1:
        notes.append(f"The {width} plot's {len(panels)} panels take several pages. `launch plot --where` picks some.")
    return pages


def _align(grid: Sequence[Axes]) -> None:
    """Give these panels the same x range, though a metric may have no value in the first rounds."""
    lows, highs = zip(*(axes.get_xlim() for axes in grid), strict=True)
    for axes in grid:
        axes.set_xlim(min(lows), max(highs))


def _styles(panels: Sequence[Panel], plot: Plot, layout: Layout) -> Styles:
    """References are grey, so that colour stays with the methods. Their markers show only where there is no line."""
    lines = [line for panel in panels for line in panel.lines]
    methods = list(dict.fromkeys(line.name for line in lines if not line.is_reference))
    found = {(False, name): style for name, style in zip(methods, styles(methods), strict=True)}
    references = dict.fromkeys(line.name for line in lines if line.is_reference)
    looks = zip(cycle(REFERENCE_GREYS), cycle(REFERENCE_DASHES), cycle(REFERENCE_MARKERS))
    for name, (grey, dash, marker) in zip(references, looks, strict=False):
        has_points = plot.x in layout.axes and not all(line.is_level for line in lines if line.name == name)
        found[True, name] = {"color": grey, "linestyle": dash, "marker": marker if has_points else ""}
        found[True, name] |= {"linewidth": 0.9, "zorder": 1.9}  # just below the methods
    for (_, name), style in found.items():
        style["color"] = plot.looks.colours.get(name, style["color"])
    return found


def _page(panels: Sequence[tuple[Painter, Panel]], looks: Styles, inches: float, most_across: int) -> Figure:
    first = panels[0][0]
    down = math.ceil(len(panels) / most_across)
    across = math.ceil(len(panels) / down)
    legend = {key: textwrap.fill(key[1], int(inches / LETTER) - 10) for key in looks if key[1]}
    columns = _legend_columns(list(legend.values()), inches)
    subject = ", ".join(filter(None, [first.layout.data, in_common(first.rows, first.plot, first.layout)]))
    title = textwrap.fill(". ".join(filter(None, [subject, first.plot.looks.stamp])), int(inches / LETTER))
    text_lines = math.ceil(sum(text.count("\n") + 1 for text in legend.values()) / columns) + title.count("\n") + 1
    height = down * min(2.3 if down < 3 else 1.7, 0.55 + 0.65 * inches / across) + 0.17 * text_lines
    page = Figure(figsize=(inches, height), layout="constrained")
    page.suptitle(title, size=8, parse_math=False, color=RED if first.plot.looks.stamp else "black")
    grid = list(page.subplots(down, across, squeeze=False).flat)
    for place, (axes, (painter, panel)) in enumerate(zip(grid, panels, strict=False)):
        if not any(panels[at][1] is panel for at in (place - 1, place - across) if at >= 0):
            axes.set_title(textwrap.fill(panel.title, int((inches - 0.5) / across / LETTER)))
        painter.draw(axes, [(line, looks[line.is_reference, line.name]) for line in panel.lines], inches / across)
        if place + across < len(panels):
            axes.set_xlabel("")
        if place % across == 0 or painter.metric != panels[place - 1][0].metric:
            axes.set_ylabel(textwrap.fill(painter.layout.heading(painter.metric), 22 if len(panels) > 1 else 30))
        elif not painter.plot.looks.free_y:
            axes.tick_params(labelleft=False)
    for axes in grid[len(panels) :]:
        axes.remove()
    if legend:
        handles = [Line2D([], [], markersize=4, **looks[key]) for key in legend]
        texts = list(map(in_legend, legend.values()))
        page.legend(handles, texts, loc="outside lower center", ncols=columns, handlelength=2.6)
    return page


def _legend_columns(texts: Sequence[str], inches: float) -> int:
    """As many as fit side by side. matplotlib fills one after the other."""
    letters = [max(map(len, text.split("\n"))) for text in texts]
    for count in range(len(texts), 1, -1):
        if sum(max(column) * LETTER + 0.55 for column in np.array_split(letters, count)) <= inches:
            return count
    return 1


def _scale(drawn: Sequence[tuple[Axes, tuple[Painter, Panel]]], looks: Looks) -> list[str]:
    """Give these panels one y axis. Returns what to say of it."""
    grid = [axes for axes, _ in drawn]
    first = drawn[0][1][0]
    metric = first.metric
    rows = ((row, painter) for _, (painter, panel) in drawn for line in panel.lines for row in line.rows)
    values = [row.get(painter.metric) for row, painter in rows if row["round"]]
    is_log = spans_decades(metric, values) if looks.log_y is None else looks.log_y
    means = np.concatenate([np.asarray(line.get_ydata(), float) for axes in grid for line in axes.lines])
    if is_log and not (means > 0).any():
        raise BadInput(f"--log-y needs values above 0, and a panel has no such {metric}. Leave it out.")
    for axes in grid:
        axes.grid(alpha=0.25)
        if is_log:
            axes.set_yscale("log", nonpositive="mask")
        if first.plot.x not in first.layout.axes:
            fit_after_start(axes)
    limits = _limits(*widest(grid), metric, values, looks.ylim, is_log)
    for axes in grid:
        axes.set_ylim(*limits)
        if is_log:
            log_scale(axes, "y")
        if is_share(metric, values):
            axes.yaxis.set_major_formatter(lambda value, _: f"{round(100 * value, 6):g}")
    for axes in grid:
        if (leader := next(each for each in grid if each.figure is axes.figure)) is not axes:
            axes.sharey(leader)
    notes = ["A logarithmic axis leaves out the means at or below 0."] if looks.log_y and (means <= 0).any() else []
    ends = [np.asarray(line.get_ydata(), float)[-1:] for axes in grid for line in axes.lines]
    if looks.ylim != (None, None) and any(((end < limits[0]) | (end > limits[1])).any() for end in ends):
        notes.append("Some lines end outside --ylim.")
    return notes


def _limits(
    low: float,
    high: float,
    metric: str,
    values: Sequence[float | None],
    given: tuple[float | None, float | None],
    is_log: bool,
) -> tuple[float, float]:
    """Wide intervals reach beyond the possible values, and the axis does not follow them there."""
    if is_share(metric, values):
        low, high = max(low, -0.01), min(high, 1.01)
    elif low < 0 and metric.endswith(ERRORS) and min(filter(None, values), default=0) > 0:
        low = 0
    low = low if given[0] is None else given[0]
    high = high if given[1] is None else given[1]
    if low >= high:
        raise BadInput(f"All values of {metric} lie outside --ylim. Widen it, or give both its ends.")
    if is_log and low <= 0:
        raise BadInput("--ylim must start above 0 on a logarithmic axis. Raise it, or add --no-log-y.")
    return low, high
