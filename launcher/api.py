"""Run, resume and report: what both the command and the Python API do."""

from __future__ import annotations

from collections.abc import Iterator
from contextlib import closing, contextmanager, suppress
from pathlib import Path

from agent.errors import BadInput, user_path
from agent.learning.data import Dataset, Indices
from agent.learning.devices import gpus
from agent.storage import is_disk_full
from launcher import rewinding, staging
from launcher.addresses import allow_open_files, check_listenable
from launcher.children import Children
from launcher.console import Display
from launcher.deploy import torchrun
from launcher.experiment import Experiment
from launcher.planning import draw_plan
from launcher.planning.resources import refuse_what_cannot_fit
from launcher.processes import Supervisor
from launcher.results import Results, RunFailed
from runlog.describe import listing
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
    if rank := torchrun.rank():
        return Results(None, {"status": "planned"}, [], [], {}) if experiment.dry_run else torchrun.follow(rank)
    if rank == 0:
        experiment = torchrun.fitted(experiment)
    display = Display(experiment.quiet, experiment.as_json, not experiment.no_report)
    staging.check_out(experiment.out)
    with display.downloads() as progress:
        draft = draw_plan(experiment, progress)
    plan = draft.plan
    _check_machine(plan, RunFolder(experiment.out or "runs"))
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
    rewind: bool = False,
    data_dir: str | Path | None = None,
    quiet: bool = False,
    json: bool = False,
) -> Results:
    """Go on from the newest round that all agents hold, to the planned end or to `rounds` in all.

    If that round lies far back, as it does once an agent has died, it takes `rewind` to discard what followed.
    """
    if rank := torchrun.rank():
        return torchrun.follow(rank)
    run_folder, display = RunFolder(folder), Display(quiet, json)
    plan = run_folder.read_plan()
    if rounds is not None and Experiment(rounds=rounds).rounds < plan.rounds:
        raise BadInput(f"--rounds is the new total, and this run already has {plan.rounds}. Give at least that.")
    with staging.exclusively(run_folder):
        rewinding.refuse_if_running(run_folder, plan)
        if rounds in (None, plan.rounds) and read_outputs(run_folder).summary["status"] in (
            "finished",
            "diverged",
        ):
            if rank == 0:
                raise BadInput("This run is complete. To extend it, give --rounds.")
            display.warn("This run is complete. To extend it, give --rounds.")
            return report(folder, data_dir=data_dir, quiet=quiet, json=json)
        _check_machine(plan, run_folder, resuming=True)
        data = reload_dataset(plan, _path(data_dir)), run_folder.read_shards()
        first_round = rewinding.common_round(run_folder, plan)
        if not rewind:
            rewinding.refuse_long_rewind(run_folder, plan, first_round)
        with _disk_space("Free some space, and use `launch resume` again."):
            rewinding.rewind(run_folder, plan, first_round)
            plan = rewinding.extend(run_folder, plan, rounds or plan.rounds)
        display.setup(plan, first_round)
        return _execute(run_folder, plan, first_round, data, display)


def report(
    folder: str | Path, *, data_dir: str | Path | None = None, quiet: bool = False, json: bool = False
) -> Results:
    """Gather a run folder, during its run or after it, and write its summary, tables and report."""
    run_folder = RunFolder(folder)
    plan = run_folder.read_plan()
    from runlog.gather import gather

    with _disk_space("Free some space, and use `launch report` again."):
        gather(run_folder.path, _path(data_dir))
        results = _conclude(run_folder, Display(quiet, json))
    if all(agent["status"] in ("finished", "absent") for agent in results.summary["agents"]):
        with suppress(BadInput), staging.exclusively(run_folder):  # folders from other hosts come with their secrets
            staging.unstage(run_folder, plan)
    return results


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
    if torchrun.rank() == 0:
        return _lead(folder, plan, first_round, data, display)
    with closing(Children()) as children:  # it imports torch while the shards are written
        staging.stage(folder, plan, *data)
        return Supervisor(folder, plan, children, display).run(first_round)


def _lead(folder: RunFolder, plan: Plan, first_round: int, data: Dealt, display: Display) -> str:
    from runlog.gather import gather

    staging.stage(folder, plan, *data)
    if remote := torchrun.lead(folder, plan, first_round, display):
        display.warn(
            f"Agents {listing(remote)} wrote to other machines' disks, so these figures lack them. Copy their "
            f"folders into {folder.agents}, and run `launch report {folder.path}`."
        )
    gather(folder.path)
    return ""


def _conclude(folder: RunFolder, display: Display) -> Results:
    outputs = write_outputs(folder, display.report)
    display.result(folder.path, outputs)
    return Results(folder.path, outputs.summary, outputs.metrics, outputs.agent_metrics, outputs.plan.settings)


@contextmanager
def _disk_space(advice: str) -> Iterator[None]:
    try:
        yield
    except OSError as error:
        if is_disk_full(error):
            raise RunFailed(f"The disk is full. {advice}") from error
        raise


def _check_machine(plan: Plan, folder: RunFolder, resuming: bool = False) -> None:
    """Whether the run can work here. Under torchrun it is spread out, and each rank checks its own GPU."""
    if torchrun.rank() == 0:
        gpus(plan.settings["device"])
        torchrun.check(plan)
        return
    if plan.settings["transport"] != "inproc":
        check_listenable(plan.settings["listen"])
    refuse_what_cannot_fit(plan, None if resuming else folder.path)
    allow_open_files(256 + 4 * len(plan.seats))


def _path(path: str | Path | None) -> Path | None:
    return None if path is None else user_path(path)
