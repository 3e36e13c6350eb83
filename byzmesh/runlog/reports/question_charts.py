"""The charts of `launch stability` and `launch cooperation`."""

from collections.abc import Sequence

import matplotlib
import numpy as np
from matplotlib.figure import Figure
from matplotlib.ticker import MaxNLocator
from numpy.typing import NDArray

from byzmesh.runlog.reports.charts import BLUE, GREEN, GREY, RED, STYLE, as_url
from byzmesh.runlog.results.stats import Row


@matplotlib.rc_context(STYLE)
def stability_chart(rows: Sequence[Row]) -> str:
    figure = Figure(figsize=(10, 3.4), layout="constrained")
    left, right = figure.subplots(1, 2)
    rounds, bound, error = (_column(rows, name) for name in ("round", "lemma_1_bound", "generalization_error"))
    left.plot(rounds, _column(rows, "stability"), color=BLUE)
    left.fill_between(
        rounds, _column(rows, "stability_low"), _column(rows, "stability_high"), color=BLUE, alpha=0.15, lw=0
    )
    left.set_title("on-average stability", size=10)
    right.plot(rounds[1:], bound[1:], color=RED, linestyle="--", label="Lemma 1's bound")
    right.plot(rounds[1:], np.abs(error[1:]), color=BLUE, label="|generalization error|")
    if (bound[1:] > 0).all() and (np.abs(error[1:]) > 0).all():
        right.set_yscale("log")
        right.yaxis.set_major_formatter("{x:g}")
        right.yaxis.set_minor_formatter("")
    right.legend(loc="lower center", bbox_to_anchor=(0.5, 1), ncols=2)
    for axes in (left, right):
        axes.set_xlabel("round")
        axes.grid(alpha=0.25)
    return as_url(figure)


@matplotlib.rc_context(STYLE)
def cooperation_chart(rows: Sequence[Row]) -> str:
    figure = Figure(figsize=(8, 3.4), layout="constrained")
    axes, agents = figure.subplots(), _column(rows, "agent")
    axes.vlines(agents, _column(rows, "cooperating_loss"), _column(rows, "alone_loss"), color=GREY, linewidth=1)
    axes.plot(agents, _column(rows, "alone_loss"), "s", color=RED, label="alone")
    axes.plot(agents, _column(rows, "own_cooperating_loss"), "o", color=GREEN, label="its own model, cooperating")
    axes.plot(agents, _column(rows, "cooperating_loss"), color=BLUE, label="the average model, cooperating")
    axes.set(xlabel="honest agent", ylabel="loss", ylim=(0, None))
    axes.xaxis.set_major_locator(MaxNLocator(20, integer=True))
    axes.legend(loc="lower center", bbox_to_anchor=(0.5, 1), ncols=3)
    return as_url(figure)


def _column(rows: Sequence[Row], name: str) -> NDArray[np.float64]:
    return np.array([row[name] for row in rows], dtype=float)
