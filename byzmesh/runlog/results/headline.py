"""What a person reads first: the honest agents' own models, the worst agent, and the average model beside them.

A *measure* is a column of the average model, such as `test_accuracy`. The other two have a prefix before it.
"""

import re
from collections.abc import Collection, Iterable

from byzmesh.runlog.records.metrics import SUCCESS, Facts, show

OWN, WORST, AVERAGE = "own models", "worst agent", "average model"
_PREFIXES = {OWN: "local_", WORST: "worst_", AVERAGE: ""}
_OWNERS = {OWN: "own models'", WORST: "worst agent's", AVERAGE: "average model's"}
_MEASURE = re.compile(rf"(train|test|validation)_.+|gap|generalization_error|{SUCCESS}")


def columns_of(rows: Iterable[Facts]) -> list[str]:
    """Those that any of the rows has, in order."""
    return list(dict.fromkeys(key for row in rows for key in row))


def sides(measure: str, columns: Collection[str]) -> dict[str, str]:
    """The columns that a measure has, by whose model they describe."""
    if measure.startswith("site_test_"):  # only an agent has a site
        named = {OWN: measure, WORST: f"worst_{measure}"}
    else:
        named = {whose: prefix + measure for whose, prefix in _PREFIXES.items()}
        if not measure.startswith(("test_", SUCCESS)):
            del named[WORST]  # a plug-in may have logged that name
    return {whose: column for whose, column in named.items() if column in columns}


def tested(columns: Collection[str]) -> list[str]:
    """The measures of the metrics on the test set. A logged `test_f` is none, since it has no `local_test_f`."""
    own = [column for column in columns if column.startswith("local_test_") and column != "local_test_loss"]
    return [column.removeprefix("local_") for column in own]


def leading(columns: Collection[str]) -> list[str]:
    """The first metric, the loss if no metric leads that can name a worst agent, and a backdoor's success."""
    measures = tested(columns)[:1]
    if not measures or WORST not in sides(measures[0], columns):
        measures.append("test_loss")
    if f"local_{SUCCESS}" in columns:
        measures.append(SUCCESS)
    return measures


def headline(columns: Collection[str]) -> list[str]:
    """The columns that a table shows unless it is told."""
    return [column for measure in leading(columns) for column in sides(measure, columns).values()]


def titles(columns: Collection[str]) -> dict[str, str]:
    """For the columns that a measure has, words that say whose model each describes."""
    found = {}
    for measure in columns:
        if _MEASURE.fullmatch(measure) and f"local_{measure}" in columns:
            for whose, column in sides(measure, columns).items():
                found[column] = f"{_OWNERS[whose]} {words(measure)}"
    return found


def words(column: str) -> str:
    """A column's name without its underscores."""
    return column.replace("_", " ")


def side_by_side(measure: str, row: Facts) -> dict[str, str]:
    """A measure's figures in one row, as text, by whose model they describe."""
    return {whose: show(column, row[column]) for whose, column in sides(measure, row).items()}


def sentences(row: Facts) -> list[str]:
    """A sentence for each leading measure."""
    said = []
    for measure in leading(row):
        figures = ", ".join(f"{whose} {text}" for whose, text in side_by_side(measure, row).items())
        name = words(measure)
        said.append(f"{name[0].upper()}{name[1:]}: {figures}.")
    return said


def table(summary: Facts) -> list[Facts]:
    """A row of text per measure of a run, the leading ones first. The worst figure comes with its agent."""
    measures = [*leading(summary), *tested(summary), "test_loss"]
    measures += [key for key in summary if key.startswith("site_test_")]
    measures += [key for key in summary if _MEASURE.fullmatch(key) and key.startswith(("validation_", "train_"))]
    measures += ["gap", "generalization_error", "label_shift", "consensus_error"]
    rows = []
    for measure in dict.fromkeys(measures):
        if measure in summary:
            row = {"metric": measure} | dict.fromkeys(_PREFIXES, "") | side_by_side(measure, summary)
            if row[WORST]:
                row[WORST] += _who(summary, measure)
            rows.append(row)
    return rows


def _who(summary: Facts, measure: str) -> str:
    """Empty if all agents are alike."""
    worst = summary[f"worst_{measure}"]
    found = [n for n in summary["covers"] if summary["agents"][n][measure] == worst]
    return f" (agent {found[0]})" if 0 < len(found) < len(summary["covers"]) else ""
