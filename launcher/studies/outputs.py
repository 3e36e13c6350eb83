"""What all studies write and say when their cells are done."""

import re
from collections import defaultdict
from collections.abc import Iterable, Mapping, Sequence
from pathlib import Path

from byzmesh.core.files import FORMAT
from byzmesh.core.plugins import split_spec, store
from byzmesh.runlog.records import Plan
from byzmesh.runlog.results.describe import sentences
from byzmesh.runlog.results.outputs import write_csv
from byzmesh.runlog.results.stats import Row
from launcher.results import RunFailed
from launcher.studies.cells import Outcome
from launcher.studies.runner import StudyRunner

_AGENTS = re.compile(r"\bagents? \d+(, \d+)*( and \d+ more)?")
_FIGURE = re.compile(r"-?\d+\.\d+(e[+-]\d+)?")


def write_rows(path: Path, rows: Sequence[Row], dataset: str = "") -> None:
    """Write a CSV file with every column that any row has. Without rows, remove an earlier file.

    Rows that do not name their data set get this one.
    """
    if rows:
        columns = list(dict.fromkeys(key for row in rows for key in row))
        facts = {} if "dataset" in columns else {"dataset": dataset}
        write_csv(path, columns, [dict.fromkeys(columns) | row for row in rows], facts | {"format": FORMAT})
    else:
        path.unlink(missing_ok=True)


def data_name(outcomes: Iterable[Outcome]) -> str:
    """The data sets of these cells, as a table or a plot names them."""
    names = []
    for outcome in outcomes:
        name = outcome.dataset
        if name == "hf":
            name = Path(split_spec(outcome.settings["dataset"])[1]["name"]).name
        names.append(store.undated(name))
    return ", ".join(filter(None, dict.fromkeys(names)))


def write_report(runner: StudyRunner, plan: Plan, title: str, chart: tuple[str, str, str], table: list[Row]) -> None:
    """The report of a study of one experiment: a chart, given as heading, caption and picture, and its numbers."""
    from byzmesh.runlog.reports.study_page import Part, write_page

    sections = [Part(*chart), Part("", "The same as numbers.", rows=table)]
    intro = [*sentences(plan), runner.made_with]
    write_page(runner.out / "report.html", title, intro, sections, [*plan.warnings, *runner.remarks], runner.paths)


def notes(outcomes: Mapping[str, Outcome], most: int = 6) -> list[str]:
    """The cells' errors and warnings, each once and with its count, cut short after `most`.

    Each seed draws its own graph. Notes that differ only in their agents and figures count as one, or they
    would crowd others out.
    """
    said = [(key, f"Failed: {each.error}") for key, each in outcomes.items() if each.error]
    said += [(key, warning) for key, each in outcomes.items() for warning in each.warnings]
    kinds = defaultdict[str, dict[str, str]](dict)
    for key, text in said:
        kinds[_FIGURE.sub("", _AGENTS.sub("", text))][key] = text
    lines = []
    for by_cell in kinds.values():
        count = f"{len(by_cell)} of {len(outcomes)} cells"
        key, text = next(iter(by_cell.items()))
        if len({_AGENTS.sub("", each) for each in by_cell.values()}) > 1:
            count = f"cell {key}; the like in {count}"
        elif len(set(by_cell.values())) > 1:
            text = _AGENTS.sub("some agents", text)
        lines.append(f"{text} ({count})")
    if len(lines) > most:
        return [*lines[:most], f"{len(lines) - most} more such notes are in the files under cells/."]
    return lines


def raise_failures(outcomes: Mapping[str, Outcome]) -> None:
    """Raise `RunFailed` if any cell failed."""
    if failed := [each.error for each in outcomes.values() if each.status == "failed"]:
        raise RunFailed(f"{len(failed)} of {len(outcomes)} cells failed; a rerun tries only those. First: {failed[0]}")
