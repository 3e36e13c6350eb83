"""Rows of metrics, made ready for a time axis.

Each clock has a key of its own, which is also the axis's label. So no chart can mix measured and simulated seconds.
"""

from collections.abc import Iterable, Sequence

from byzmesh.runlog.records.metrics import time_column
from byzmesh.runlog.results.headline import CALL, is_of_a_script
from byzmesh.runlog.results.outputs import Outputs
from byzmesh.runlog.results.stats import Row, grouped

POINT = "evaluated at"
"""What the rows of one evaluation share over seeds: the round, under `--duration` the time, or a script's call."""


def time_key(clock: str) -> str:
    """The key and the label of this clock's axis."""
    return f"{clock} seconds"


def placed(row: Row, clock: str | None, seconds: float | None, by_time: bool) -> Row:
    """A copy of a row that has its time, if the run kept one. `by_time` says that the run has a duration."""
    time = {time_key(clock): seconds} if clock and seconds is not None else {}
    return row | time | {POINT: seconds if by_time else row[CALL if is_of_a_script(row) else "round"]}


def metrics_of(outputs: Outputs) -> list[Row]:
    """The rows of metrics.csv."""
    clock, by_time = outputs.summary["clock"], bool(outputs.plan.timetable)
    return [placed(row, clock, row[time_column(row)], by_time) for row in outputs.metrics]


def own_metrics_of(outputs: Outputs) -> list[Row]:
    """The rows of agents.csv, which have a time only under `--duration`."""
    if not (outputs.plan.timetable and outputs.metrics):
        return outputs.agent_metrics
    column = time_column(outputs.metrics[0])
    return [placed(row, outputs.plan.clock, row[column], True) for row in outputs.agent_metrics]


def trust_of(outputs: Outputs) -> list[Row]:
    """The rows of trust.csv. Under `--duration` each has its agent's own round, and gets the last time of that."""
    if not outputs.plan.timetable:
        return outputs.trust
    key = time_key(outputs.plan.clock)
    times = {(row["agent"], row["round"]): row[key] for row in own_metrics_of(outputs)}
    rows = [row | {key: times[at]} for row in outputs.trust if (at := (row["agent"], row["round"])) in times]
    return sorted(rows, key=lambda row: row[key])


def by_point(rows: Iterable[Row]) -> list[Sequence[Row]]:
    """The rows of each evaluation, in order."""
    groups = grouped(({POINT: row["round"]} | row for row in rows), [POINT])
    return [groups[point] for point in sorted(groups)]
