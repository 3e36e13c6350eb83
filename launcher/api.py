"""Run, resume and report: what both the command and the Python API do."""

from __future__ import annotations

from collections.abc import Iterator
from contextlib import closing, contextmanager
from pathlib import Path

from agent.errors import BadInput
from agent.learning.data import Dataset, Indices
from agent.storage import is_disk_full
from launcher import rewind, staging
from launcher.addresses import allow_open_files
from launcher.children import Children
from launcher.console import Display
from launcher.experiment import Experiment
from launcher.planning import draw_plan
from launcher.processes import Supervisor
from launcher.results import Results, RunFailed
from runlog.folder import RunFolder
from runlog.outputs import read_outputs, write_outputs
from runlog.plan import Plan
from runlog.samples import reload_dataset
from runlog.summary import planned

Dealt = tuple[Dataset, list[Indices]]


def run(experiment: Experiment) -> Results:
    """Run an experiment to its end.

    Raises `BadInput` before anything starts, and `RunFailed` if the run cannot finish. Ctrl-C leaves a
    readable run, and is then raised as usual. A diverged or degraded run is a result: see its `status`.
    """
    display = Display(experiment.quiet, experiment.as_json, not experiment.no_report)
    staging.check_out(experiment.out)
    with display.downloads() as progress:
        draft = draw_plan(experiment, progress)
    plan = draft.plan
    _allow_files(plan)
    display.setup(plan)
    if experiment.dry_run:
        display.planned(summary := planned(plan))
        return Results(None, summary, [], [], plan.settings)
    with _disk_space("Free some space, and start the run again."):
        folder = staging.create_folder(draft)
    with staging.exclusively(folder):
        return _execute(folder, plan, 0, (draft.dataset, draft.shards), display)


def resume(
    folder: str | Path,
    rounds: int | None = None,
    *,
    data_dir: str | Path | None = None,
    quiet: bool = False,
    json: bool = False,
) -> Results:
    """Go on from the newest round that all agents hold, to the planned end or to `rounds` in all."""
    run_folder, display = RunFolder(folder), Display(quiet, json)
    plan = run_folder.read_plan()
    if rounds is not None and Experiment(rounds=rounds).rounds < plan.rounds:
        raise BadInput(f"--rounds is the new total, and this run already has {plan.rounds}. Give at least that.")
    with staging.exclusively(run_folder):
        rewind.refuse_if_running(run_folder, plan)
        if rounds in (None, plan.rounds) and read_outputs(run_folder).summary["status"] in (
            "finished",
            "diverged",
        ):
            display.warn("This run is complete. To extend it, give --rounds.")
            return report(folder, data_dir=data_dir, quiet=quiet, json=json)
        _allow_files(plan)
        data = reload_dataset(plan, _path(data_dir)), run_folder.read_shards()
        first_round = rewind.common_round(run_folder, plan)
        with _disk_space("Free some space, and use `launch resume` again."):
            rewind.rewind(run_folder, plan, first_round)
            plan = rewind.extend(run_folder, plan, rounds or plan.rounds)
        display.setup(plan, first_round)
        return _execute(run_folder, plan, first_round, data, display)


def report(
    folder: str | Path, *, data_dir: str | Path | None = None, quiet: bool = False, json: bool = False
) -> Results:
    """Gather a run folder, during its run or after it, and write its summary, tables and report."""
    run_folder = RunFolder(folder)
    run_folder.read_plan()
    from runlog.gather import gather

    with _disk_space("Free some space, and use `launch report` again."):
        gather(run_folder.path, _path(data_dir))
        return _conclude(run_folder, Display(quiet, json))


def _execute(folder: RunFolder, plan: Plan, first_round: int, data: Dealt, display: Display) -> Results:
    with _disk_space(f"Free some space, and use `launch resume {folder.path}`."):
        try:
            with display.training(plan, first_round):
                problem = _train(folder, plan, first_round, data, display)
        except KeyboardInterrupt:
            _conclude(folder, display)
            raise
        finally:
            staging.unstage(folder, plan)
        results = _conclude(folder, display)
    if problem or results.status in ("failed", "interrupted"):
        cause = " ".join(results.summary["notes"][:1]) or "Its agents were stopped"
        raise RunFailed(problem or f"The run failed. {cause.rstrip('.')}. Logs are in {folder.agents}.", results)
    return results


def _train(folder: RunFolder, plan: Plan, first_round: int, data: Dealt, display: Display) -> str:
    if plan.settings["transport"] == "inproc":
        from launcher.inproc import run_inproc

        staging.stage(folder, plan, *data)
        run_inproc(folder, plan, first_round, display)
        return ""
    with closing(Children()) as children:  # it imports torch while the shards are written
        staging.stage(folder, plan, *data)
        return Supervisor(folder, plan, children, display).run(first_round)


def _conclude(folder: RunFolder, display: Display) -> Results:
    outputs = write_outputs(folder, display.report)
    display.result(folder, outputs)
    return Results(folder.path, outputs.summary, outputs.metrics, outputs.agent_metrics, outputs.plan.settings)


@contextmanager
def _disk_space(advice: str) -> Iterator[None]:
    try:
        yield
    except OSError as error:
        if is_disk_full(error):
            raise RunFailed(f"The disk is full. {advice}") from error
        raise


def _allow_files(plan: Plan) -> None:
    allow_open_files(256 + 4 * len(plan.seats))


def _path(path: str | Path | None) -> Path | None:
    return Path(path).expanduser() if path else None
