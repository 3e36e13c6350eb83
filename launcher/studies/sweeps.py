"""`launch sweep`: run every cell, and write the tables and the report."""

from collections.abc import Mapping
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any

from agent.transport.kinds import TRANSPORTS
from byzmesh.core import unknown, user_path
from byzmesh.core.plugins import canonical
from byzmesh.core.plugins.trust import takes_trust
from launcher.config.experiment import Experiment
from launcher.config.timespec import parse_sync
from launcher.planning.algorithm import expected_profile
from launcher.planning.synchrony import is_simulated
from launcher.results import Study
from launcher.studies import sweep_times, unfinished
from launcher.studies.folder import StudyMarker, entry
from launcher.studies.grid import Sweep
from launcher.studies.outline import Outline
from launcher.studies.outputs import raise_failures
from launcher.studies.runner import StudyRunner
from launcher.studies.slots import lay_out
from launcher.studies.sweep_columns import direction_of_tuning, known_columns, settled_target
from launcher.studies.sweep_outputs import publish
from launcher.studies.sweepfile import STUDIES, read_sweep, sweep_of


@takes_trust
def sweep(
    path: str | Path | Mapping[str, Any],
    out: str | Path | None = None,
    *,
    jobs: int | None = None,
    scheduler: str | None = None,
    old_cells: str | None = None,
    trust: bool = False,
    dry_run: bool = False,
    quiet: bool = False,
) -> Study:
    """Run a sweep: a file, the name of a shipped sweep, or a dict with a file's sections, which may hold objects.

    A rerun skips finished cells. If any cell fails, the outputs of the others are written and `RunFailed` is raised.
    """
    if isinstance(path, Mapping):
        read = partial(sweep_of, path)
        source = ""
    else:
        file = _located(user_path(path))
        read = partial(read_sweep, file)
        source = str(file.resolve())
    plan = _on_one_clock(read())
    out = Path("runs", plan.name) if out is None else out
    if jobs is None and _is_measured(plan):
        jobs = 1  # cells that run at once would slow each other
    contents = [] if source else sorted({entry(plan.experiment(point)) for point in plan.points()})
    marker = StudyMarker("sweep", source, contents=contents)
    with StudyRunner(out, marker, jobs, scheduler, quiet, old_cells=old_cells) as runner:
        plan = read(released=True) if runner.is_released else plan
        return _carried_out(plan, runner, dry_run, at_once=bool(scheduler) or (jobs or 1) > 1)


def _carried_out(plan: Sweep, runner: StudyRunner, dry_run: bool, at_once: bool) -> Study:
    slots = lay_out(plan, runner)
    plan = replace(plan, better=direction_of_tuning(plan, runner)) if plan.tune else plan
    plan = replace(plan, target=settled_target(plan, plan.target, runner)) if plan.target else plan
    outline = Outline.of(plan, slots, known_columns(plan, runner), at_once, runner.display)
    cells = [slot.cell for slot in slots]
    if dry_run:
        runner.announce(cells)
        return Study(runner.out, [])
    outcomes = runner.run(cells, beginning=partial(unfinished.mark, runner.out, outline))
    study = publish(outline, outline.findings(slots, outcomes), runner.out, runner.display, runner.remarks)
    unfinished.unmark(runner.out)
    raise_failures(outcomes)
    return study


def _located(path: Path) -> Path:
    if path.is_file() or path.suffix or len(path.parts) > 1:
        return path
    if (name := canonical(path.name)) not in (shipped := {file.stem: file for file in STUDIES.glob("*.yaml")}):
        raise unknown("sweep", path.name, shipped, ", and no such file")
    return shipped[name]


def _on_one_clock(plan: Sweep) -> Sweep:
    """Where some cells take the virtual clock, all in one process do. A step then takes its usual millisecond."""
    experiments = (each for each in map(plan.experiment, plan.points()) if not expected_profile(each).pooled)
    clocks = {_is_simulated(each) for each in experiments if TRANSPORTS[each.transport].in_process}
    if len(clocks) < 2 or plan.released:
        return plan
    return replace(plan, base=plan.base | {"compute": "time=1ms"}, on_virtual_clock=True)


def _is_simulated(experiment: Experiment) -> bool:
    return is_simulated(experiment, parse_sync(experiment.sync)[1])


def _is_measured(plan: Sweep) -> bool:
    """Whether its tables will have seconds that a real clock gave."""
    experiments = [plan.experiment(point) for point in plan.points()]
    is_timed = plan.target or any(
        sweep_times.ABOUT_TIME & each.model_dump(exclude_defaults=True).keys() for each in experiments
    )
    return bool(is_timed) and not all(map(_is_simulated, experiments))
