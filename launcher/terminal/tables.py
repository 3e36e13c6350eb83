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


def result_tables(outputs: Outputs) -> Iterator[Table]:
    summary = outputs.summary
    if summary["round"] is not None:
        if not outputs.plan.cooperates:
            own = [summary["agents"][n] for n in summary["covers"]]
            rows = [[agent["id"], *(show(name, agent[name]) for name in OWN_METRICS)] for agent in own]
            yield table_of("Each agent's own model", ["agent", *OWN_METRICS], rows, "agents.csv")
        rows = [[name, show(name, summary[name])] for name in METRICS | VALIDATION if name in summary]
        yield table_of("The average honest model", ["figure", f"round {summary['round']:,}"], rows)
    if found := summary["diagnostics"]:
        rows = [[symbol, show(name, found[name])] for name, (symbol, _) in QUANTITIES.items()]
        rows += [[each["condition"], each["verdict"]] for each in found["conditions"]]
        yield table_of("The theory, measured", ["figure", "value"], rows)
    if faults := describe.faults(summary):
        rows = [list(row.values()) for row in faults]
        yield table_of("Messages that honest agents could not use", list(faults[0]), rows, "report.html")


def table_of(title: str, columns: Sequence[str], rows: Sequence[Sequence[Any]], rest: str = "") -> Table:
    caption = f"{len(rows) - MOST_ROWS} more in {rest}" if len(rows) > MOST_ROWS else None
    table = Table(title=f"\n{title}", caption=caption, box=box.SIMPLE_HEAD, title_justify="left", title_style="bold")
    for column in columns:
        left = column in ("figure", "role", "reasons", "comparison", "rule", "attack", "run", "name", "risks")
        table.add_column(column.replace("_", " "), justify="left" if left else "right", overflow="fold")
    for row in rows[:MOST_ROWS]:
        table.add_row(*map(str, row))
    return table


def grid_of(rows: Iterable[tuple[str, str]]) -> Table:
    grid = Table.grid(padding=(0, 2))
    grid.add_column(style="bold")
    grid.add_column(overflow="fold")
    for row in rows:
        grid.add_row(*row)
    return grid
