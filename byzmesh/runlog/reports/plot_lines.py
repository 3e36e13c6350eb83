"""The lines of one panel of a sweep's plot, against the rounds, a setting or ε."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any

from matplotlib.axes import Axes

from byzmesh.core import BadInput
from byzmesh.runlog.records.leakage import MEMBERSHIP_AUC
from byzmesh.runlog.records.metrics import EPSILON
from byzmesh.runlog.reports.arrangement import Line, Plot
from byzmesh.runlog.reports.charts import LARGEST, Bounds, bytes_axis, log_scale, x_axis
from byzmesh.runlog.results.layout import Layout, as_stored
from byzmesh.runlog.results.stats import Estimate, Row, estimate, grouped

LETTER = 0.066
"""Its mean width, in inches."""
Drawn = Sequence[tuple[Line, dict[str, Any]]]
"""Each line with its style."""


@dataclass(frozen=True)
class Painter:
    """Draws one metric. `rows` are those of all panels, so that each has the same x axis."""

    plot: Plot
    layout: Layout
    metric: str
    rows: Sequence[Row]

    def draw(self, axes: Axes, lines: Drawn, inches: float) -> None:
        """Into a panel that is about so wide."""
        varying = [(line, style) for line, style in lines if not line.is_level]
        if self.plot.at_epsilon:
            self._against_epsilon(axes, varying)
        elif self.plot.x in self.layout.axes:
            self._against_a_setting(axes, varying)
        else:
            self._curves(axes, varying, 3 if inches < 2 else 5)
        if self.metric.endswith(MEMBERSHIP_AUC):  # what a guess reaches; a line would count as data
            axes.axhspan(0.5, 0.5, color="0.6", linewidth=0.6, zorder=1)
        for line, style in lines:
            if line.is_level and not math.isnan((level := self._mean(line.rows)).mean):
                axes.axhline(level.mean, **style).set_marker("")
                (low,), (high,) = self._bounds.ends([level])
                if not math.isnan(low):
                    axes.axhspan(low, high, color=style["color"], alpha=0.08, linewidth=0)

    @cached_property
    def _bounds(self) -> Bounds:
        return Bounds.of(self.metric, (row.get(self.metric) for row in self.rows))

    def _mean(self, rows: Sequence[Row]) -> Estimate:
        found = self.layout.over_seeds(rows, self.metric)
        return found if abs(found.mean) < LARGEST else Estimate(math.nan, math.nan, found.count)

    def _points(self, axes: Axes, x: Sequence[float], groups: Sequence[Sequence[Row]], style: dict[str, Any]) -> None:
        y = list(map(self._mean, groups))
        axes.errorbar(x, [each.mean for each in y], self._bounds.bars(y), markersize=4, elinewidth=0.8, **style)

    def _curves(self, axes: Axes, lines: Drawn, ticks: int) -> None:
        """Seeds are averaged evaluation by evaluation, for as long as all have one."""
        ends = []
        for place, (line, style) in enumerate(lines):
            evaluations = list(zip(*grouped(line.rows, ["cell"]).values(), strict=False))
            x = [estimate(row[self.plot.x] for row in some).mean for some in evaluations]
            y = list(map(self._mean, evaluations))
            if line.is_reference and not x[-1] and not math.isnan(y[-1].mean):  # it sends no bytes
                axes.axhline(y[-1].mean, **style)
                continue
            every = max(1, len(x) // 4)
            marked = (min(len(x) - 1, 1 + place % every), every)
            axes.plot(x, [each.mean for each in y], markersize=3.5, markevery=marked, **style)
            alpha = 0.08 if line.is_reference else 0.15
            axes.fill_between(x, *self._bounds.ends(y), color=style["color"], alpha=alpha, linewidth=0)
            ends += [x[-1]] * (x[-1] > 0)
        x_axis(axes, self.plot.x, ticks)
        is_wide = self.plot.x == "bytes_sent" and bool(ends) and max(ends) > 10 * min(ends)
        if ends and self._is_logarithmic(is_wide):
            log_scale(axes, "x")
            if self.plot.x == "bytes_sent":
                bytes_axis(axes)
        if self.plot.x == "bytes_sent" and self.plot.has_server:
            axes.set_xlabel("bytes sent\n(without a server's)")

    def _is_logarithmic(self, by_default: bool) -> bool:
        return by_default if self.plot.looks.log_x is None else self.plot.looks.log_x

    def _against_a_setting(self, axes: Axes, lines: Drawn) -> None:
        """Numbers are joined by lines, on an axis of numbers. Names stand side by side."""
        key = self.plot.x
        values = [value for (value,) in grouped((row for row in self.rows if not self.layout.is_reference(row)), [key])]
        numbers = {value: _number(value) for value in values}
        is_numeric = all(map(math.isfinite, numbers.values()))
        if self.plot.looks.log_x and not (is_numeric and min(numbers.values()) > 0):
            raise BadInput(f"--log-x needs numbers above 0, and {key} has other values. Leave it out, or use --where.")
        places = numbers if is_numeric else {value: float(place) for place, value in enumerate(values)}
        for place, (line, style) in enumerate(lines):
            found = sorted(grouped(line.rows, [key]).items(), key=lambda item: places[item[0][0]])
            aside = 0 if is_numeric else (place - (len(lines) - 1) / 2) * 0.6 / len(lines)
            x = [places[value] + aside for (value,), _ in found]
            self._points(axes, x, [some for _, some in found], style if is_numeric else style | {"linestyle": ""})
        if self._is_logarithmic(is_numeric and 0 < 10 * min(places.values()) < max(places.values())):
            log_scale(axes, "x")
        texts = [self.layout.value(key, value) for value in values]
        room = axes.get_position().width * axes.figure.get_figwidth()  # type: ignore[union-attr]
        is_tight = (1 + max(map(len, texts))) * len(texts) * LETTER > room
        tilt: dict[str, Any] = {"rotation": 35, "ha": "right", "rotation_mode": "anchor"} if is_tight else {}
        axes.set_xticks(list(places.values()), texts, **tilt)
        axes.set_xlabel(self.layout.name(key))

    def _against_epsilon(self, axes: Axes, lines: Drawn) -> None:
        """A point has the largest ε of its seeds. Runs without privacy stand apart, at ∞."""
        spent = [row[EPSILON] for row in self.rows if row.get(EPSILON)]
        beyond = 4 * max(spent, default=1)
        drawn: list[float] = []
        for line, style in lines:
            groups = grouped(line.rows, [self.plot.x]).values()
            points = [(max(row.get(EPSILON) or beyond for row in some), some) for some in groups]
            points.sort(key=lambda point: point[0])
            drawn += [x for x, _ in points if x < beyond]
            for part in [each for each in points if each[0] < beyond], [each for each in points if each[0] == beyond]:
                self._points(axes, [x for x, _ in part], [some for _, some in part], style)
        if self._is_logarithmic(by_default=True):
            log_scale(axes, "x")
        ticks: list[float] = []
        for value in sorted(float(f"{value:.2g}") for value in drawn):
            if not ticks or value > ticks[-1] * (beyond / min(spent)) ** 0.12:  # closer ones would overlap
                ticks.append(value)
        places = {value: f"{value:g}" for value in ticks} | ({beyond: "∞"} if len(spent) < len(self.rows) else {})
        axes.set_xticks(list(places), list(places.values()))
        axes.set_xlabel("ε")


def _number(value: Any) -> float:
    try:
        return float(as_stored(value))
    except ValueError:
        return math.nan
