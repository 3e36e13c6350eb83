"""`launch plot`: a sweep's plots, from what its folder holds."""

import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any

from matplotlib.figure import Figure

from byzmesh.core import BadInput, unknown, user_path
from byzmesh.core.files import replacing
from byzmesh.runlog.records.metrics import EPSILON, is_share
from byzmesh.runlog.reports import plots
from byzmesh.runlog.reports.arrangement import Looks, Plot, arranged
from byzmesh.runlog.reports.timeline import time_key
from byzmesh.runlog.results.headline import headline, sides
from byzmesh.runlog.results.layout import PRIVACY_AXES, REFERENCE, Layout, as_stored
from byzmesh.runlog.results.means import finals
from byzmesh.runlog.results.stats import Row, grouped
from launcher.api.staging import writing_out
from launcher.config.privacyspec import NONE
from launcher.config.spelling import key_of
from launcher.studies import sweep_times, unfinished
from launcher.studies.cells import Outcome
from launcher.studies.labels import matching_stored
from launcher.studies.outputs import data_name
from launcher.studies.plot_options import Colours, Limits, read_colours, read_limits
from launcher.studies.stored_sweep import StoredSweep, columns_in
from launcher.studies.sweepfile import read_spread
from launcher.terminal.display import Display

MOST_PANELS, MOST_LINES = 64, 28
_OTHER_PICTURES = ("jpg", "jpeg", "eps", "ps", "tif", "tiff", "gif", "webp", "pgf", "tex")
_AXES = {"rounds": "round", "round": "round", "seconds": "seconds", "time": "seconds", "bytes": "bytes_sent"}
_AXES["bytes_sent"] = "bytes_sent"
_SPEND = ("rounds", "batch_size", "samples", "local_steps", "agents")
"""At a given noise, these change ε too."""
Names = str | Sequence[str]


@dataclass(frozen=True)
class Request:
    """What a user asks of a plot. By default it is the one that every sweep ends with."""

    metrics: Sequence[str] = ()
    x: str | None = None
    lines: Sequence[str] = ()
    panels: Sequence[str] = ()
    ylim: Limits = field(default_factory=Limits)
    colours: Sequence[tuple[str, str]] = ()
    looks: Looks = field(default_factory=Looks)
    """Without those two, whose meaning hangs on what is drawn."""


@dataclass(frozen=True)
class Drawing:
    """A plot that is ready to be laid out in any width."""

    rows: Sequence[Row]
    plot: Plot
    layout: Layout
    notes: list[str]


def plot(
    folder: str | Path,
    metric: Names | None = None,
    x: str | None = None,
    lines: Names = (),
    panels: Names = (),
    *,
    where: Names | Mapping[str, Any] = (),
    ylim: str | Sequence[float | None] | None = None,
    log_x: bool | None = None,
    log_y: bool | None = None,
    free_y: bool = False,
    colours: Colours = (),
    spread: str | None = None,
    figure: bool | str = False,
    out: str | Path | None = None,
    quiet: bool = False,
) -> list[Path] | Figure:
    """Draw one or several metrics of a sweep against `x`, as files of one and of two columns. Returns their paths.

    `lines` and `panels` name swept settings, and `where` keeps only the cells with some values of those.
    `colours` is a dict by the lines' names, or a list in the methods' order. With `figure`, which is True, `1col` or
    `2col`, it returns the matplotlib figure, and writes files only if there is an `out`.
    """
    folder, display = user_path(folder), Display(quiet)
    if figure not in (False, True, *plots.WIDTHS):
        raise BadInput(f"figure cannot be {figure!r}. Make it True, or one of the widths {' and '.join(plots.WIDTHS)}.")
    stored = StoredSweep.of(folder)
    layout = replace(stored.layout, spread=read_spread(spread)) if spread else stored.layout
    filters = [f"{key}={value}" for key, value in where.items()] if isinstance(where, Mapping) else _listed(where)
    looks = Looks(log_x=log_x, log_y=log_y, free_y=free_y, stamp=stored.missing)
    placed = _settings(lines, layout), _settings(panels, layout)
    request = Request(_listed(metric or ()), x, *placed, read_limits(ylim), read_colours(colours), looks)
    drawing = drawing_of(_filtered(stored.results, filters, layout), stored.outcomes, layout, request)
    paths, notes = list[Path](), drawing.notes
    if out is not None or not figure:
        default = folder / unfinished.FOLDER if stored.missing else folder
        paths, notes = write(drawing, *_destination(out, default, _name(request, filters, spread)))
    page = None
    if figure:
        page, said = plots.figure(drawing.rows, drawing.plot, drawing.layout, "2col" if figure is True else figure)
        notes = notes + said
    for note in dict.fromkeys(filter(None, [stored.missing, *notes])):
        display.warn(note)
    display.show([], "\n".join(f"Plot: {path}" for path in paths))
    return paths if page is None else page


def _name(request: Request, filters: Sequence[str], spread: str | None) -> str:
    """Of the files, unless `--out` gives one. Other limits and colours draw the same plot anew."""
    chosen = {"lines": request.lines, "panels": request.panels}
    words = [*request.metrics, request.x, *(f"{kind}-{'-'.join(keys)}" for kind, keys in chosen.items() if keys)]
    words += [*filters, "log-x" * bool(request.looks.log_x), "log-y" * bool(request.looks.log_y), spread]
    return re.sub(r"[^\w.=]+", "-", "-".join(["plot", *filter(None, words)]))[:200]


def _destination(out: str | Path | None, folder: Path, name: str) -> tuple[Path, str]:
    """The files' path before their width, and their kind."""
    path = folder if out is None else user_path(out)
    if out is None or path.is_dir() or str(out).endswith("/"):
        return path / name, "pdf"
    kind = path.suffix[1:].lower()
    if kind in _OTHER_PICTURES:
        raise BadInput(
            f"A plot cannot be a .{kind} file. End --out with .{', .'.join(plots.SIGNATURES)}, or with none."
        )
    return (path.with_suffix(""), kind) if kind in plots.SIGNATURES else (path, "pdf")


def drawing_of(results: Sequence[Row], outcomes: Mapping[str, Outcome], layout: Layout, request: Request) -> Drawing:
    """Check what is asked for against what the cells have."""
    groups = grouped(results, layout.axes).values()
    whole = [row for runs in groups if all(run["status"] != "failed" for run in runs) for row in runs]
    notes = ["The plots leave out the settings in which a cell failed."] if len(whole) < len(results) else []
    if not (methods := [row for row in whole if not layout.is_reference(row)]):
        raise BadInput("There is nothing to plot, since cells have failed in every setting. Run the sweep again.")
    layout = replace(layout, dataset=data_name(outcomes[row["cell"]] for row in whole))
    curves = _curves(whole, outcomes, layout)
    columns = {key_of(name): name for name in dict.fromkeys(name for row in curves for name in row)}
    metrics = {key: name for key, name in columns.items() if name not in (*layout.axes, "seed", "cell")}
    if request.metrics:
        name, *others = _columns_named(request.metrics, metrics)
        beside = list[str]()
    else:
        wanted, *beside = _plotted(layout, outcomes)
        name, *others = _columns_named([wanted], metrics)
    if others and request.ylim != Limits():
        raise BadInput("--ylim would fit only one of these metrics. Leave it out, or plot each by itself.")
    x = _x(request.x, methods, outcomes, layout)
    is_epsilon = x == EPSILON
    if is_epsilon:
        x = _spending(methods, layout, [*request.lines, *request.panels])
    placed = _arranged(methods, layout, x, request.lines, request.panels)
    has_server = any(outcomes[row["cell"]].has_server for row in whole)
    drawn = Plot(name, x, *placed, tuple(beside), is_epsilon, has_server, tuple(others))
    for needed in ([name, *others],) if x in layout.axes else ([name, *others], [x]):
        references = filter(layout.is_reference, curves)
        lacking = grouped((row for row in references if row.keys().isdisjoint(needed)), [REFERENCE])
        notes += [f"The reference {each} is left out, since it has no {' or '.join(needed)}." for (each,) in lacking]
        curves = [row for row in curves if not (layout.is_reference(row) and (row[REFERENCE],) in lacking)]
    if x in layout.axes:
        runs = grouped(curves, [*layout.axes, "cell"]).values()
        ends = [rows[-1] | {"status": outcomes[rows[-1]["cell"]].status} for rows in runs]
        curves = finals(ends, curves, [name, *beside, *others], layout.last)
    ylim = request.ylim.in_unit(is_share(name, (row.get(name) for row in curves)))
    colours = _coloured(request.colours, curves, drawn, layout) if request.colours else {}
    return Drawing(curves, replace(drawn, looks=replace(request.looks, ylim=ylim, colours=colours)), layout, notes)


def write(drawing: Drawing, stem: Path, kind: str) -> tuple[list[Path], list[str]]:
    """A file for each width. Returns their paths, and what to say of them."""
    paths = {width: stem.with_name(f"{stem.name}-{width}.{kind}") for width in plots.WIDTHS}
    notes = list(drawing.notes)
    with writing_out("write", stem):
        for path in filter(Path.exists, paths.values()):
            if plots.SIGNATURES[kind] not in path.read_bytes():
                raise BadInput(f"{path} is not a plot of byzmesh's, so it is not overwritten. Choose another --out.")
        for width, path in paths.items():
            content, said = plots.picture(drawing.rows, drawing.plot, drawing.layout, width, kind)
            notes += said
            stem.parent.mkdir(parents=True, exist_ok=True)
            with replacing(path) as file:
                file.write(content)
    return list(paths.values()), list(dict.fromkeys(notes))


def _coloured(given: Sequence[tuple[str, str]], rows: Sequence[Row], drawn: Plot, layout: Layout) -> dict[str, str]:
    """By the name of each line. A user may call it as the legend does, or by one of its values."""
    lines = {line.name: line for panel in arranged(rows, drawn, layout) for line in panel.lines}
    in_order = [colour for text, colour in given if not text]
    if len(in_order) > len(lines):
        raise BadInput(f"There are {len(in_order)} colours for {len(lines)} line(s). Leave some out.")
    colours = dict(zip(sorted(lines, key=lambda name: lines[name].is_reference), in_order, strict=False))
    for text, colour in (pair for pair in given if pair[0]):
        meant = [name for name in lines if key_of(name) == key_of(text)]
        for name, line in () if meant else lines.items():
            if any(as_stored(value) in _values(layout, key, text) for key, value in line.values.items()):
                meant.append(name)
        if not meant:
            raise unknown("line for --colour", text, lines)
        colours |= dict.fromkeys(meant, colour)
    return colours


def _columns_named(texts: Sequence[str], metrics: Mapping[str, str]) -> list[str]:
    """Each once. Commas separate names, unless the whole text is one, as a logged name may be."""
    columns = []
    for text in texts:
        for name in [text] if key_of(text) in metrics else _split(text):
            if key_of(name) not in metrics:
                raise unknown("metric", name, metrics.values())
            columns.append(metrics[key_of(name)])
    return list(dict.fromkeys(columns))


def _plotted(layout: Layout, outcomes: Mapping[str, Outcome]) -> list[str]:
    """For a plot that names no metric: the first of the table's that has a curve, and its like for other models."""
    columns = columns_in(outcomes)
    shown = [name for name in layout.shown if name in columns] or headline(columns, layout.is_personal)
    alike = sides(shown[0].removeprefix("local_").removeprefix("worst_"), columns).values()
    return [shown[0], *(name for name in shown[1:] if name in alike)]


def _curves(results: Sequence[Row], outcomes: Mapping[str, Outcome], layout: Layout) -> list[Row]:
    rows = []
    for result in results:
        labels = {key: result[key] for key in (*layout.axes, "seed", "cell")}
        outcome = outcomes[result["cell"]]
        for row in sweep_times.timed_rows(outcome, outcome.clock and time_key(outcome.clock)):
            logged = {f"logged_{key}": row[key] for key in labels.keys() & row.keys()}
            rows.append(row | logged | labels)
    return rows


def _x(given: str | None, results: Sequence[Row], outcomes: Mapping[str, Outcome], layout: Layout) -> str:
    """By default the rounds; the time if that ends the runs; and a setting if only their ends were evaluated."""
    cells = [outcomes[row["cell"]] for row in results]
    is_private = any(EPSILON in cell.metrics[-1] and cell.settings.get("privacy") != NONE for cell in cells)
    if given is None and layout.conditions and all(len(cell.metrics) <= 2 for cell in cells):
        return EPSILON if is_private and set(PRIVACY_AXES) & set(layout.axes) else layout.conditions[-1]
    if is_private and key_of(given or "") == EPSILON:
        return EPSILON
    default = "seconds" if any(cell.settings.get("duration") for cell in cells) else "round"
    known = _AXES | {key: key for key in layout.axes}
    if (x := known.get(key_of(given or default))) is None:
        raise unknown("x axis", given or default, ["rounds", "seconds", "bytes", *[EPSILON] * is_private, *layout.axes])
    if x != "seconds":
        return x
    clocks = {cell.clock for cell in cells}
    clock = clocks.pop() if len(clocks) == 1 else None
    if not clock:
        if given is None:
            return "round"
        problem = "Not all of these cells have seconds of one kind, measured or simulated."
        raise BadInput(f"{problem} Keep those of one kind with --where, or rerun old ones with --old-cells redo.")
    return time_key(clock)


def _spending(results: Sequence[Row], layout: Layout, placed: Sequence[str]) -> str:
    """The swept setting along which ε changes."""
    free = [key for key in layout.axes if key not in placed and len(grouped(results, [key])) > 1]
    found = [key for key in (*PRIVACY_AXES, *_SPEND) if key in free]
    if not found:
        raise BadInput("--x epsilon needs a swept setting that changes ε, such as privacy. Use another --x.")
    return found[0]


def _arranged(
    results: Sequence[Row], layout: Layout, x: str, lines: Sequence[str], panels: Sequence[str]
) -> tuple[list[str], list[str]]:
    """Every setting that varies gets a place, so that no line is a mean over unlike runs."""
    if twice := next((key for key in (*lines, *panels) if [x, *lines, *panels].count(key) > 1), None):
        raise BadInput(f"{twice} is named twice among --x, --lines and --panels. Give it one place.")
    if REFERENCE in (x, *lines, *panels):
        raise BadInput("References are lines in every panel already. Pick some with --where, as in reference=alone.")
    free = [key for key in layout.axes if key not in (x, *lines, *panels, REFERENCE)]
    rest = [key for key in free if len(grouped(results, [key])) > 1]
    if lines and panels and rest:
        raise BadInput(f"{rest[0]} varies too. Add it to --lines or --panels, or pick one value with --where.")
    if not lines:
        lines = [key for key in free if key in layout.methods or (panels and key in rest)]
    panels = panels or [key for key in rest if key not in lines]
    for kind, keys, most in (("lines", lines, MOST_LINES), ("panels", panels, MOST_PANELS)):
        if (count := len(grouped(results, keys))) > most:
            raise BadInput(
                f"A plot takes up to {most} {kind}, and not {count:,}. Pick some with `launch plot --where`."
            )
    return list(lines), list(panels)


def _filtered(results: list[Row], filters: Sequence[str], layout: Layout) -> list[Row]:
    """A setting that is named twice may have either value. Picking methods keeps the references, and the reverse."""
    wanted: dict[str, list[str]] = {}
    for name, equals, text in (each.partition("=") for each in filters):
        if not equals:
            raise BadInput(f"--where cannot be {name!r}. Write SETTING=VALUE, as in --where attack=alie.")
        (key,) = _settings([name.replace(",", " ")], layout)
        if not (values := _values(layout, key, text)) and (key, key_of(text)) != (REFERENCE, "none"):
            raise unknown(f"value of {key}", text, filter(None, layout.short[key].values()))
        wanted.setdefault(key, []).extend(values)

    def is_kept(row: Row) -> bool:
        is_reference = layout.is_reference(row)
        keys = [key for key in wanted if key not in layout.methods or (key == REFERENCE) == is_reference]
        return all(as_stored(row[key]) in wanted[key] for key in keys)

    kept = list(filter(is_kept, results))
    if all(map(layout.is_reference, kept)):
        raise BadInput("No cell has all the values that --where names. Leave one out.")
    return kept


def _values(layout: Layout, key: str, text: str) -> list[str]:
    """Those of a setting that a user's text means, which may be a label."""
    named = [value for value, label in layout.labels.get(key, {}).items() if label == text]
    return matching_stored(layout, key, text) or named


def _settings(names: Names, layout: Layout) -> list[str]:
    keys = list(map(key_of, _split(names)))
    for key in keys:
        if key not in layout.axes:
            raise unknown("setting", key, layout.axes, " among those that this sweep varies")
    return keys


def _split(names: Names) -> list[str]:
    return [name.strip() for each in _listed(names) for name in each.split(",")]


def _listed(names: Names) -> list[str]:
    return [names] if isinstance(names, str) else list(names)
