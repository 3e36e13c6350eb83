"""The charts of `launch stability` and `launch cooperation`."""

from collections.abc import Sequence

import numpy as np
from matplotlib.figure import Figure
from matplotlib.ticker import MaxNLocator

from byzmesh.runlog.reports.charts import BLUE, GREEN, GREY, RED, as_url, column, styled
from byzmesh.runlog.results.stats import Row


@styled()
def stability_chart(rows: Sequence[Row]) -> str:
    """On-average stability over the rounds, beside the generalization error and Lemma 1's bound on it."""
    figure = Figure(figsize=(10, 3.4), layout="constrained")
    left, right = figure.subplots(1, 2)
    rounds, bound, error = (column(rows, name) for name in ("round", "lemma_1_bound", "generalization_error"))
    stability, low, high = (column(rows, name) for name in ("stability", "stability_low", "stability_high"))
    left.plot(rounds, stability, color=BLUE)
    left.fill_between(rounds, low, high, color=BLUE, alpha=0.15, lw=0)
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


@styled()
def cooperation_chart(rows: Sequence[Row]) -> str:
    """Each honest agent's loss when it trains alone, against its loss when it cooperates."""
    figure = Figure(figsize=(8, 3.4), layout="constrained")
    axes, agents = figure.subplots(), column(rows, "agent")
    axes.vlines(agents, column(rows, "cooperating_loss"), column(rows, "alone_loss"), color=GREY, linewidth=1)
    axes.plot(agents, column(rows, "alone_loss"), "s", color=RED, label="alone")
    axes.plot(agents, column(rows, "own_cooperating_loss"), "o", color=GREEN, label="its own model, cooperating")
    axes.plot(agents, column(rows, "cooperating_loss"), color=BLUE, label="the average model, cooperating")
    axes.set(xlabel="honest agent", ylabel="loss", ylim=(0, None))
    axes.xaxis.set_major_locator(MaxNLocator(20, integer=True))
    axes.legend(loc="lower center", bbox_to_anchor=(0.5, 1), ncols=3)
    return as_url(figure)
