"""The tables that the terminal shows."""

from collections.abc import Iterable, Iterator, Sequence
from typing import Any

from rich import box
from rich.table import Table

from byzmesh.runlog.records import METRICS, OWN_METRICS, VALIDATION, show
from byzmesh.runlog.results import describe
from byzmesh.runlog.results.outputs import Outputs
from byzmesh.runlog.theory.theorems import QUANTITIES

MOST_ROWS = 20
WORDS = ("metric", "figure", "role", "reasons", "comparison", "rule", "attack", "run", "name", "risks")
"""The columns that are aligned left."""


def result_tables(outputs: Outputs) -> Iterator[Table]:
    """The last round's metrics, and the diagnostics and the faults if there are any."""
    summary = outputs.summary
    if summary["round"] is not None:
        if not outputs.plan.cooperates:
            own = [summary["agents"][n] for n in summary["covers"]]
            rows = [{"agent": agent["id"]} | {name: show(name, agent[name]) for name in OWN_METRICS} for agent in own]
            yield table_of("Each agent's own model", rows, "agents.csv")
        names, last = [name for name in METRICS | VALIDATION if name in summary], f"round {summary['round']:,}"
        rows = [{"metric": name, last: show(name, summary[name])} for name in names]
        yield table_of("The average honest model", rows)
    if found := summary["diagnostics"]:
        rows = [{"metric": symbol, "value": show(name, found[name])} for name, (symbol, _) in QUANTITIES.items()]
        rows += [{"metric": each["condition"], "value": each["verdict"]} for each in found["conditions"]]
        yield table_of("The theory, measured", rows)
    if faults := describe.faults(summary):
        yield table_of("Messages that honest agents could not use", faults, "report.html")


def table_of(title: str, rows: Sequence[dict[str, Any]], rest: str = "") -> Table:
    """A table whose columns are the rows' keys. If it is cut short, its caption says that `rest` has the others."""
    caption = f"{len(rows) - MOST_ROWS} more in {rest}" if len(rows) > MOST_ROWS else None
    table = Table(title=f"\n{title}", caption=caption, box=box.SIMPLE_HEAD, title_justify="left", title_style="bold")
    for column in rows[0]:
        table.add_column(column.replace("_", " "), justify="left" if column in WORDS else "right", overflow="fold")
    for row in rows[:MOST_ROWS]:
        table.add_row(*map(str, row.values()))
    return table


def grid_of(rows: Iterable[tuple[str, str]]) -> Table:
    """Labels and their values in two columns, without a header."""
    grid = Table.grid(padding=(0, 2))
    grid.add_column(style="bold")
    grid.add_column(overflow="fold")
    for row in rows:
        grid.add_row(*row)
    return grid
