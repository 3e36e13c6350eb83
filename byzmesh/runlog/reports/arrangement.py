"""Which runs of a sweep make which line of which panel."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

from byzmesh.runlog.results.layout import REFERENCE, Layout, Point
from byzmesh.runlog.results.stats import Row, grouped


@dataclass(frozen=True)
class Looks:
    """What a user may choose beside what is drawn. None leaves it to the values."""

    ylim: tuple[float | None, float | None] = (None, None)
    """In the unit of the rows, so an accuracy is a fraction."""
    log_x: bool | None = None
    log_y: bool | None = None
    free_y: bool = False
    """Each panel has a y axis of its own."""
    colours: Mapping[str, str] = field(default_factory=dict)
    """By the name of a line."""
    stamp: str = ""
    """A warning above the panels."""


@dataclass(frozen=True)
class Plot:
    """What to draw. Every swept setting is one of `x`, the `lines` and the `panels`, or has only one value."""

    metric: str
    x: str
    """`round`, `bytes_sent`, a clock's key, or a setting."""
    lines: list[str]
    panels: list[str]
    beside: tuple[str, ...] = ()
    """More metrics. They get panels of their own if one row has room for all of the first metric's."""
    at_epsilon: bool = False
    """Each value of the setting `x` stands at the ε that its runs spent."""
    has_server: bool = False
    """What that sent is not among the bytes."""
    others: tuple[str, ...] = ()
    """Further metrics that the user named. Each always gets its panels, and a y axis of its own."""
    looks: Looks = field(default_factory=Looks)


@dataclass(frozen=True)
class Line:
    """A method or a reference, in one panel."""

    name: str
    values: dict[str, Any]
    """Of the settings that tell it from the others."""
    rows: list[Row]
    is_level: bool = False
    """The setting on the x axis has no bearing on it."""

    @property
    def is_reference(self) -> bool:
        """Whether it stands beside the methods."""
        return REFERENCE in self.values


@dataclass(frozen=True)
class Panel:
    """Its title names only the settings in which the panels differ."""

    title: str
    lines: list[Line]


def arranged(rows: Sequence[Row], plot: Plot, layout: Layout) -> list[Panel]:
    """A panel has its methods, and then the references that stand under the same conditions."""
    methods = [row for row in rows if not layout.is_reference(row)]
    references = grouped(filter(layout.is_reference, rows), [REFERENCE])
    bearing = {name: _bearing(some, methods, plot, layout) for name, some in references.items()}
    groups = grouped(methods, plot.panels)
    named = [
        key for key in plot.panels if len(grouped(methods, [key])) > 1 or (len(groups) == 1 and key in layout.methods)
    ]
    panels = []
    for some in groups.values():
        lines = [_line(plot.lines, point, runs, layout) for point, runs in grouped(some, plot.lines).items()]
        places = grouped(some, layout.conditions)
        for name, runs in references.items():
            beside = [row for row in runs if tuple(row[key] for key in layout.conditions) in places]
            is_level = plot.x in layout.axes and plot.x not in bearing[name] and len(grouped(some, [plot.x])) > 1
            lines += _reference_lines(beside, bearing[name], plot, layout, is_level or plot.x in layout.methods)
        panels.append(Panel(layout.label(named, tuple(some[0][key] for key in named)), lines))
    return panels


def in_common(rows: Sequence[Row], plot: Plot, layout: Layout) -> str:
    """The conditions that are swept, but have one value in all that is drawn. No panel's title names those."""
    methods = [row for row in rows if not layout.is_reference(row)]
    keys = [key for key in layout.conditions if len(grouped(methods, [key])) == 1 and key not in (plot.x, *plot.lines)]
    return layout.label(keys, tuple(methods[0][key] for key in keys)) if keys else ""


def _line(keys: Sequence[str], point: Point, rows: list[Row], layout: Layout, is_level: bool = False) -> Line:
    return Line(layout.label(keys, point), dict(zip(keys, point, strict=True)), rows, is_level)


def _bearing(rows: Sequence[Row], methods: Sequence[Row], plot: Plot, layout: Layout) -> list[str]:
    """The conditions, without those of the lines and of the x axis for all of whose values a reference is one run.

    A run that is missing or has failed might have been another, so it has to be there under every value.
    """
    keys = list(layout.conditions)
    for idle in (key for key in (*plot.lines, plot.x) if key in layout.conditions):
        rest = [key for key in keys if key != idle]
        places = {point: grouped(some, layout.conditions).keys() for point, some in grouped(methods, rest).items()}
        if all(
            len(grouped(some, ["cell"])) == 1 and grouped(some, layout.conditions).keys() >= places[point[:-1]]
            for point, some in grouped(rows, [*rest, "seed"]).items()
            if point[:-1] in places
        ):
            keys = rest
    return keys


def _reference_lines(
    rows: Sequence[Row], bearing: Sequence[str], plot: Plot, layout: Layout, is_level: bool
) -> list[Line]:
    """One run may stand under several conditions, and counts once."""
    once = []
    for some in grouped(rows, [*bearing, "seed"]).values():
        once += next(iter(grouped(some, layout.conditions).values()))
    keys = [REFERENCE, *(key for key in plot.lines if key in bearing)]
    return [_line(keys, point, some, layout, is_level) for point, some in grouped(once, keys).items()]
