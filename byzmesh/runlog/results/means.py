"""A sweep's table: means over seeds, paired differences to a baseline, and the best that a test tells apart."""

import math
import statistics
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass

from byzmesh.runlog.records import finite
from byzmesh.runlog.records.metrics import SHARES
from byzmesh.runlog.results.layout import Layout, Point
from byzmesh.runlog.results.stats import Estimate, Row, estimate, grouped, over_seeds, paired

DIFFERENCE = "_difference"


@dataclass(frozen=True)
class Entry:
    """One figure of a table, as text. Without a `mean` it is a word, which the `margin` then holds."""

    mean: str
    margin: str
    best: bool = False

    def __str__(self) -> str:
        return " ± ".join(filter(None, (self.mean, self.margin)))


@dataclass(frozen=True)
class Block:
    """A part of a table, with the methods as its rows."""

    title: str
    headings: list[str]
    rows: list[tuple[str, list[Entry]]]

    def split(self, most: int) -> Iterator["Block"]:
        """Into as few equal parts as have at most so many columns."""
        count = len(self.headings)
        width = math.ceil(count / math.ceil(count / most))
        for part in (slice(start, start + width) for start in range(0, count, width)):
            yield Block(self.title, self.headings[part], [(label, entries[part]) for label, entries in self.rows])


def finals(results: Sequence[Row], curves: Sequence[Row], metrics: Sequence[str], last: int) -> list[Row]:
    """The cells' rows, with these metrics averaged over the `last` evaluations after round 0."""
    if last == 1:
        return list(results)
    by_cell, rows = grouped(curves, ["cell"]), []
    for row in results:
        recent = by_cell.get((row["cell"],), [])[1:][-last:]
        names = [name for name in metrics if name in row]
        rows.append(row | finite({name: estimate(each.get(name) for each in recent).mean for name in names}))
    return rows


def means(
    rows: Sequence[Row],
    layout: Layout,
    metrics: Sequence[str],
    better: Mapping[str, str | None],
    baselines: Mapping[Point, Point] | None,
) -> list[Row]:
    """The rows of table.csv. `baselines` has, for the points that have one, the point to subtract."""
    cells, table = grouped(rows, layout.axes), {}
    for point, runs in cells.items():
        line = dict(zip(layout.axes, point, strict=True)) | {key: runs[0][key] for key in runs[0] if _is_tuned(key)}
        line |= {"label": layout.label(layout.axes, point), "seeds": len(runs)}
        line |= {status: sum(run["status"] == status for run in runs) for status in ("diverged", "failed")}
        base = cells[baselines[point]] if baselines and baselines.get(point, point) != point else []
        if baselines is not None:
            line["paired_seeds"] = len({run["seed"] for run in runs} & {run["seed"] for run in base})
        for name in metrics:
            line |= _columns(name, over_seeds(runs, name))
            if baselines is not None:
                line |= _columns(name + DIFFERENCE, paired([(runs, base)], name))
        table[point] = line
    for condition in grouped(table.values(), layout.conditions).values():
        points = [tuple(line[key] for key in layout.axes) for line in condition]
        for name in filter(better.get, metrics):
            winner = best({point: cells[point] for point in points}, name, better[name] == "higher")
            for point in points:
                table[point][f"{name}_best"] = point == winner
    return list(table.values())


def best(rivals: Mapping[Point, Sequence[Row]], name: str, higher: bool) -> Point | None:
    """The one whose paired difference to each other has a 95% interval on the good side of 0, if there is one.

    A rival that diverged has lost. One that lacks the metric for another reason is unknown, and so is the best.
    """
    alive = {point: runs for point, runs in rivals.items() if all(run["status"] != "diverged" for run in runs)}
    scores = {point: over_seeds(runs, name).mean for point, runs in alive.items()}
    if len(rivals) < 2 or not scores or any(map(math.isnan, scores.values())):
        return None
    first = (max if higher else min)(scores, key=scores.__getitem__)
    leads = [paired([(alive[first], runs)], name) for point, runs in alive.items() if point != first]
    return first if all(lead.low > 0 if higher else lead.high < 0 for lead in leads) else None


def blocks(table: Sequence[Row], layout: Layout, baseline: str = "") -> list[Block]:
    """The last condition spans the columns, and each value of the others gets a block. Without any, metrics do."""
    outer, inner, found = layout.conditions[:-1], layout.conditions[-1:], []
    kinds = {"": "", DIFFERENCE: f"minus {baseline}"} if baseline else {"": ""}
    data = "" if "dataset" in layout.axes else layout.data  # otherwise a row, a column or a title names each
    for metrics in [[name] for name in layout.shown] if inner else [layout.shown]:
        for point, lines in grouped(table, outer).items():
            for suffix, minus in kinds.items():
                columns = [
                    (layout.label(inner, at) if inner else layout.heading(name), name, grouped(some, layout.methods))
                    for name in metrics
                    for at, some in grouped(lines, inner).items()
                ]
                rows = [
                    (
                        layout.label(layout.methods, method),
                        [_entry(by_method.get(method), name, suffix, lines) for _, name, by_method in columns],
                    )
                    for method in grouped(lines, layout.methods)
                ]
                title = [data, layout.heading(metrics[0]) * bool(inner), layout.label(outer, point), minus]
                if rows := [row for row in rows if any(map(str, row[1]))]:
                    found.append(Block(", ".join(filter(None, title)), [column[0] for column in columns], rows))
    return found


def _is_tuned(key: str) -> bool:
    return key.startswith("tuned_")


def _columns(name: str, found: Estimate) -> Row:
    return finite({name: found.mean, f"{name}_margin": found.margin})


def _entry(found: Sequence[Row] | None, name: str, suffix: str, lines: Sequence[Row]) -> Entry:
    """All `lines` get the same number of decimals, but a small figure among large ones keeps three digits."""
    if not found:
        return Entry("", "")
    line, column, unit = found[0], name + suffix, 100 if name.endswith(SHARES) else 1
    if (mean := line[column]) is None:
        word = "diverged" if line["diverged"] else "failed" if line["failed"] else "" if suffix else "n/a"
        return Entry("", word)
    if unit == 100:
        places = 1 + any(0 < (each[f"{column}_margin"] or 0) < 1e-3 for each in lines)
    else:
        typical = statistics.median(abs(each[column]) for each in lines if each[column] is not None)
        own = max(abs(mean), (line[f"{column}_margin"] or 0) * bool(suffix))
        least = min(filter(None, (typical, own)), default=0.1)
        places = max(0, 2 - math.floor(math.log10(least)))
    style = f".{places}f" if places < 7 and abs(mean) < 1e5 else ".2e"
    margin = "" if (size := line[f"{column}_margin"]) is None else format(unit * size, style)
    return Entry(format(unit * mean, "+" * bool(suffix) + style), margin, not suffix and bool(line.get(f"{name}_best")))
