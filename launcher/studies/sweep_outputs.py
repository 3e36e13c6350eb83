"""What a sweep hands over: its table, its plots, its report, and what the terminal shows."""

from collections.abc import Iterator, Sequence
from pathlib import Path

from byzmesh.core import BadInput, unknown
from byzmesh.core.files import write_record, write_text
from byzmesh.core.plugins import store
from byzmesh.rules.registry import WITHOUT_TOLERANCE
from byzmesh.runlog.reports import typeset
from byzmesh.runlog.results.describe import made_with
from byzmesh.runlog.results.headline import direction_of
from byzmesh.runlog.results.layout import REFERENCE, Layout
from byzmesh.runlog.results.means import finals, means, target_means
from byzmesh.runlog.results.paths import paths_in
from byzmesh.runlog.results.stats import TOTALS, Row, grouped
from byzmesh.runlog.results.subtables import Subtable, subtables
from launcher.config.spelling import key_of
from launcher.results import Study
from launcher.studies import old_cells, sweep_times
from launcher.studies.cells import Outcome
from launcher.studies.outline import Findings, Outline
from launcher.studies.outputs import notes, write_rows
from launcher.terminal.display import Display
from launcher.terminal.tables import table_of, terminal_tables

MOST_SUBTABLES = 16
"""In the terminal."""


def publish(outline: Outline, found: Findings, out: Path, display: Display, on_code: Sequence[str] = ()) -> Study:
    """Write all of that to `out`. `on_code` is what the report should say of the code that made the cells."""
    layout, files = found.layout, outline.files
    reached = target_means(found.results, outline.columns) if found.target else []
    tables = {"results": found.results, "curves": found.curves, "tuning": found.tuning, "target": reached}
    for name, rows in tables.items():
        write_rows(out / f"{name}.csv", files.in_rows(rows), layout.dataset)
    write_record(out / "layout.json", files.in_layout(layout))
    remarks = [
        *notes(found.outcomes),
        *(sweep_times.clock_notes(found.results, outline.at_once) if found.seconds else ()),
    ]
    for name in outline.layout.shown:
        if key_of(name) not in map(key_of, found.metrics):
            remarks.append(str(unknown("metric under `show:`", name, found.metrics)))

    table = _table(outline, found)
    parts = subtables(table, layout, outline.baseline)
    caveats = [*_caveats(found), *_unlike_sizes(found, layout)]
    tolerances = _unlike_tolerances(found)
    caption = " ".join([_caption(table, found, outline), *tolerances, *_unlike_step_sizes(found), *caveats])
    write_rows(out / "table.csv", files.in_rows(table), layout.dataset)
    write_text(out / "table.md", typeset.markdown(parts, caption))
    source = typeset.latex(parts, caption, caveats)
    write_text(out / "table.tex", source)
    if foreign := typeset.beyond_pdflatex(source):
        remarks.append(
            f"pdfLaTeX lacks {foreign[:20]} in table.tex. Use other labels, or XeLaTeX with a font that has them."
        )
    times = _report(outline, found, out, (parts, caption), [*filter(None, [found.missing]), *remarks, *on_code])
    remarks += _plots(found, out, caption)

    for remark in (*remarks, *caveats):
        display.warn(remark)
    shown = terminal_tables(parts[:MOST_SUBTABLES], display.width)
    shown += [table_of(title, _joined(rows, outline), "report.html", most=100) for title, rows in times[:1] if rows]
    closing = [f"{text} To keep one b in all runs, set `tolerance`." for text in tolerances]
    if len(parts) > MOST_SUBTABLES:
        closing.append(f"{len(parts) - MOST_SUBTABLES} more tables are in table.md.")
    if layout.spread == "std":
        closing.append("± is the standard deviation over the seeds.")
    if _has_best(parts[:MOST_SUBTABLES]):
        others = "all other methods" if outline.references else "all others"
        closing.append(f"* The paired test tells it apart from {others} in its column, or those diverged.")
    display.show(shown, "")
    display.say("\n".join([*closing, "For a paper: table.tex, plot-1col.pdf, plot-2col.pdf and preview.tex."]))
    display.show([], f"Report: {out / 'report.html'}")
    return Study(out, found.results, found.curves, table=table, shown=list(_as_text(parts, layout)))


def _table(outline: Outline, found: Findings) -> list[Row]:
    """The rows of table.csv."""
    layout = found.layout
    rows = finals(found.results, found.curves, [key for key in found.metrics if key not in TOTALS], layout.last)
    better = {name: direction_of(name) for name in found.metrics if outline.has_script} | outline.better
    points = grouped(rows, layout.axes)
    baselines = {point: base for point, base in outline.baselines if base in points}  # it may not have run yet
    return means(rows, layout, found.metrics, better, baselines if outline.baseline else None)


def _as_text(parts: Sequence[Subtable], layout: Layout) -> Iterator[Row]:
    """A row for each entry that is not empty."""
    column = "mean ± std" if layout.spread == "std" else "mean ± 95%"
    for part in parts:
        for label, entries in part.rows:
            for heading, entry in zip(part.headings, entries, strict=True):
                text = f"{entry} *" if entry.best else str(entry)
                if text:
                    yield {"table": part.title, "method": label, "at": heading, column: text}


def _caveats(found: Findings) -> list[str]:
    """What nobody who sees the table may miss."""
    caveats = list(filter(None, [found.missing, old_cells.mixture(_sound(found))]))
    statuses = {row["cell"]: row["status"] for row in found.results}
    if degraded := list(statuses.values()).count("degraded"):
        caveats.append(f"In {degraded} of the {len(statuses)} runs, agents missed messages or rounds.")
    return caveats


def _sound(found: Findings) -> list[Outcome]:
    return [outcome for outcome in found.outcomes.values() if outcome.status != "failed"]


def _unlike_sizes(found: Findings, layout: Layout) -> list[str]:
    """Sites set the number of agents, and a table that does not sweep that number would not show it."""
    settings = [outcome.settings for outcome in found.outcomes.values() if outcome.settings]
    by_site = sorted({each["agents"] for each in settings if each["partition"] == "site"})
    others = sorted({each["agents"] for each in settings if each["partition"] != "site"})
    if "agents" in layout.axes or not by_site or not others or by_site == others:
        return []
    counts = [" or ".join(map(str, each)) for each in (by_site, others)]
    return [f"The runs that are split by site have {counts[0]} agents, and the others have {counts[1]}."]


def _unlike_tolerances(found: Findings) -> list[str]:
    """A rule that assumes no attacker is another defence than the one that it is compared with."""
    layout = found.layout
    methods = (found.outcomes[row["cell"]].settings for row in found.results if not layout.is_reference(row))
    robust = [each for each in methods if each.get("rule") not in (None, *WITHOUT_TOLERANCE)]
    if _is_swept_or_tuned(found, "tolerance") or {each["tolerance"] == 0 for each in robust} != {True, False}:
        return []
    return ["In some runs but not in all, the rule assumes that no neighbour attacks (b = 0)."]


def _unlike_step_sizes(found: Findings) -> list[str]:
    """A private run's default depends on its noise and on how many agents average that, which a table does not show."""
    settings = [each for row in found.results if (each := found.outcomes[row["cell"]].settings)]
    if _is_swept_or_tuned(found, "lr") or all(each.get("privacy") in (None, "none") for each in settings):
        return []
    least, most = min(each["lr"] for each in settings), max(each["lr"] for each in settings)
    if least == most:
        return []
    return [f"The step size, whose default falls with the noise, ranges from {least:g} to {most:g}."]


def _is_swept_or_tuned(found: Findings, setting: str) -> bool:
    return setting in found.layout.axes or any(f"tuned_{setting}" in row for row in found.results)


def _has_best(parts: Sequence[Subtable]) -> bool:
    return any(entry.best for part in parts for _, entries in part.rows for entry in entries)


def _caption(table: Sequence[Row], found: Findings, outline: Outline) -> str:
    layout = found.layout
    counts = sorted({line["seeds"] for line in table})
    seeds = " to ".join(map(str, dict.fromkeys([counts[0], counts[-1]])))
    spread = "standard deviations" if layout.spread == "std" else "95% intervals by Student's t"
    caption = f"Means over {seeds} seeds, with {spread}." if counts[-1] > 1 else "One seed."
    if layout.last > 1:
        fewest = min((len(each.metrics) - 1 for each in found.outcomes.values() if each.metrics), default=layout.last)
        caption += f" Each run counts with the mean of its last {layout.last} evaluations"
        caption += "." if fewest >= layout.last else f", or of all after round 0 where it has as few as {fewest}."
    if counts[-1] > 1:
        other = "every other method" if outline.references else "every other"
        caption += f" Bold marks a best figure that a paired test tells apart from {other} in its column."
    if any(line["diverged"] for line in table):
        caption += " For bold, a method that diverged counts as beaten."
    if pairs := [line for line in table if line.get("paired_seeds")]:
        fewer = min((line["paired_seeds"] for line in pairs if line["paired_seeds"] < line["seeds"]), default=0)
        caption += f" Differences to {outline.baseline} are taken seed by seed"
        caption += f", some on only {fewer}." if fewer else "."
    if "bytes_sent" in layout.shown and any(outcome.has_server for outcome in _sound(found)):
        caption += " The bytes are those that the agents sent, without a server's."
    if outline.references:
        each = (f"{layout.value(REFERENCE, name)}: {meaning}" for name, meaning in outline.references.items())
        caption += f" The references have the same seeds, and are never bold ({'; '.join(each)})."
    return caption


def _joined(rows: Sequence[Row], outline: Outline) -> list[Row]:
    """With the settings in one column, so that the numbers have room."""
    return [
        {"name": ", ".join(filter(None, (row[key] for key in outline.columns)))}
        | {key: value for key, value in row.items() if key not in outline.columns}
        for row in rows
    ]


def _plots(found: Findings, out: Path, caption: str) -> list[str]:
    """Returns what to say of them. A sweep that is too large for one plot still has its tables."""
    from byzmesh.runlog.reports.arrangement import Looks
    from launcher.studies.plotting import Request, drawing_of, write

    try:
        drawing = drawing_of(found.results, found.outcomes, found.layout, Request(looks=Looks(stamp=found.missing)))
        remarks = write(drawing, out / "plot", "pdf")[1]
        plot = "plot-2col"
    except BadInput as error:
        remarks = [f"No plot was drawn, so any in the folder is from an earlier sweep. {error}"]
        plot = ""
    plot_caption = f"Means over seeds, with {found.layout.spread_words}."
    write_text(out / "preview.tex", typeset.preview(caption, plot, plot_caption))
    return remarks


def _report(
    outline: Outline, found: Findings, out: Path, table: tuple[Sequence[Subtable], str], remarks: Sequence[str]
) -> list[tuple[str, Sequence[Row]]]:
    """Returns its tables of times."""
    from byzmesh.runlog.reports.study_page import Part, write_page
    from byzmesh.runlog.reports.sweep_page import parts
    from byzmesh.runlog.reports.time_tables import time_parts
    from byzmesh.runlog.reports.timeline import placed

    results, outcomes, seconds, layout = found.results, found.outcomes, found.seconds, found.layout
    done = [row for row in results if row["status"] != "failed"]
    datasets = ", ".join(dict.fromkeys(store.undated(row["dataset"]) for row in done))
    seeds = ", ".join(str(seed) for (seed,) in grouped(results, ["seed"]))
    intro = [f"{len(grouped(results, ['cell']))} cells on {datasets}, with seeds {seeds}."]
    if outline.base:
        intro.append("Base: " + ", ".join(f"{key} {value}" for key, value in outline.base.items()) + ".")
    if outline.tuning.columns:
        intro.append(f"Tuned values were picked by {outline.tuning.by}, on held-out training data: see tuning.csv.")
    intro.append(made_with(each for outcome in _sound(found) for each in outcome.made_with or [None]))
    target = str(found.target) if found.target else None
    times = time_parts(results, outline.columns, seconds, target, layout) if seconds and done else []
    by_time = {key for key, outcome in outcomes.items() if outcome.settings.get("duration")}
    curves = [
        placed(row, outcomes[row["cell"]].clock, row.get(seconds or ""), row["cell"] in by_time) for row in found.curves
    ]
    sections = [Part("The table", table[1], subtables=table[0])]
    sections += parts(done, curves, layout, outline.columns, times, bool(by_time)) if done else []
    paths = {str(out / "cells"), *paths_in(value for slot in outline.slots for value in slot.cell.settings.values())}
    write_page(out / "report.html", outline.name, intro, sections, remarks, paths)
    return [(part.heading, part.rows) for part in times]
