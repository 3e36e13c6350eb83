"""The time columns of a sweep's tables, and what to say about its clocks."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace

from agent.transport.kinds import TRANSPORTS
from byzmesh.runlog.records.metrics import OTHER_SECONDS, time_column
from byzmesh.runlog.results.stats import Row
from launcher.config.experiment import Experiment
from launcher.config.timespec import parse_sync
from launcher.planning.timing import is_simulated
from launcher.studies.cells import Cell, Outcome
from launcher.studies.sweepfile import Sweep

ABOUT_TIME = {"sync", "compute", "link", "churn", "duration"}
"""Only with one of these, or a target, do the tables have seconds. Any other sweep repeats byte for byte."""


def is_about_time(cells: Sequence[Cell]) -> bool:
    """Whether any of them has a setting that is about time."""
    return any(ABOUT_TIME & cell.settings.keys() for cell in cells)


def on_one_clock(plan: Sweep) -> Sweep:
    """Where some cells take the virtual clock, all in one process do. A step then takes its usual millisecond."""
    experiments = (plan.experiment(point) for point in plan.points())
    clocks = {_is_simulated(each) for each in experiments if TRANSPORTS[each.transport].in_process}
    if len(clocks) < 2 or plan.released:
        return plan
    return replace(plan, base=plan.base | {"compute": "time=1ms"})


def _is_simulated(experiment: Experiment) -> bool:
    return is_simulated(experiment, parse_sync(experiment.sync)[1])


def is_measured(plan: Sweep) -> bool:
    """Whether its tables will have seconds that a real clock gave."""
    experiments = [plan.experiment(point) for point in plan.points()]
    is_timed = plan.target or any(ABOUT_TIME & each.model_dump(exclude_defaults=True).keys() for each in experiments)
    return bool(is_timed) and not all(map(_is_simulated, experiments))


def seconds_column(outcomes: Mapping[str, Outcome]) -> str:
    """One name for the time of all cells. As in a run, a plug-in that logs `seconds` keeps that name."""
    taken = any("seconds" in row for outcome in outcomes.values() for row in timed_rows(outcome, None)[:1])
    return OTHER_SECONDS if taken else "seconds"


def timed_rows(outcome: Outcome, seconds: str | None) -> list[Row]:
    """A cell's rows with their time in the column `seconds`, or without their time."""
    rows = []
    for row in map(dict, outcome.metrics):
        time = row.pop(time_column(row)) if outcome.clock else None  # or else `seconds` can only be a plug-in's
        rows.append(row | ({seconds: time} if seconds else {}))
    return rows


def clock_notes(results: Sequence[Row], at_once: bool) -> Iterator[str]:
    """Ways in which the seconds of a sweep may mislead. `at_once` says that the user had cells run side by side."""
    clocks = [row["clock"] for row in results if row["status"] != "failed"]
    if {"measured", "simulated"} <= set(clocks):
        yield (
            f"The seconds of {clocks.count('measured')} cell(s) are measured and those of {clocks.count('simulated')} "
            "simulated, so they cannot be compared. On inproc, `compute: time=1ms` under `base:` simulates them all."
        )
    if at_once and "measured" in clocks:
        yield "The seconds are measured, and cells that run at once on one machine slow each other."
    if None in clocks:
        yield f"{clocks.count(None)} cell(s) are from a byzmesh that kept no time. `--old-cells redo` runs them again."
