"""Run, resume and report: what both the command and the Python API do."""

import math
from contextlib import suppress
from dataclasses import replace
from pathlib import Path
from typing import Any

from byzmesh.core import BadInput, user_path
from byzmesh.core.plugins.trust import granting, takes_trust
from byzmesh.runlog.records import RunFolder
from byzmesh.runlog.results.feed import Listener
from launcher.api import execution, staging
from launcher.api.given_again import take_data
from launcher.api.storage import refuse_read_only, refuse_script
from launcher.config.experiment import Experiment
from launcher.engines import torchrun
from launcher.planning.draft import Draft, draw_plan
from launcher.planning.privacy import with_secret_noise
from launcher.results import Results
from launcher.terminal.display import Display


def run(experiment: Experiment, *, on_metrics: Listener | None = None) -> Results:
    """Run an experiment to its end. Meanwhile `on_metrics` is called with each row of its metrics, in order.

    Raises `BadInput` before anything starts, and `RunFailed` if the run cannot finish. Ctrl-C leaves a readable run
    folder, and then raises `KeyboardInterrupt`. A diverged or degraded run raises nothing, so check its `status`.
    """
    if not (on_metrics is None or callable(on_metrics)):
        raise BadInput(f"on_metrics cannot be {on_metrics!r}. Give a function that takes one row.")
    if rank := torchrun.rank():
        return Results(None, {"status": "planned"}, [], [], {}) if experiment.dry_run else _follow(rank)
    if rank == 0:
        experiment = torchrun.fitted(experiment)
    display = Display(experiment.quiet, experiment.as_json, not experiment.no_report, on_metrics=on_metrics)
    display.follows = experiment.follow
    staging.check_out(experiment.out)
    return execution.start(_draft(experiment, display), display)


@takes_trust
def resume(
    folder: str | Path,
    rounds: int | None = None,
    *,
    duration: float | str | None = None,
    device: str | None = None,
    eval_device: str | None = None,
    workers: int | str | None = None,
    transport: str | None = None,
    rewind: bool = False,
    data_dir: str | Path | None = None,
    dataset: Any = None,
    trust: bool = False,
    no_report: bool = False,
    quiet: bool = False,
    json: bool = False,
) -> Results:
    """Continue a run from the newest checkpoint that all agents have.

    The run goes to its planned end, or to a new total of `rounds` or `duration`. If the checkpoint lies far back, as it
    does after an agent has died, give `rewind=True` to discard the rounds after it. The devices and `workers` may
    differ from before, and `transport` may change between gloo and nccl.

    If the run's data was given as Python objects, pass it again as `dataset`, unless you made the run on this machine.
    `trust` allows code to run that came with somebody else's run folder.
    """
    if rank := torchrun.rank():
        return _follow(rank)
    run_folder, display = RunFolder(folder), Display(quiet, json, not no_report)
    plan = run_folder.read_plan()
    refuse_script(run_folder, plan, "resume")
    if plan.privacy and not plan.privacy.secret and torchrun.spans_machines():
        found = "This run's noise follows from its seed, so on several machines each could take the others' off."
        raise BadInput(f"{found} Resume it on one machine, or start a new run.")
    if rounds is not None and Experiment(rounds=rounds).rounds < plan.rounds:
        raise BadInput(f"--rounds is the new total, and this run already has {plan.rounds}. Give at least that.")
    if (seconds := Experiment(duration=duration).duration) and seconds < (plan.settings.duration or math.inf):
        has = (
            f"already has {plan.settings.duration:g}s. Give at least that"
            if plan.timetable
            else "counts rounds. Give --rounds"
        )
        raise BadInput(f"--duration is the new total, and this run {has}.")
    take_data(plan, dataset, _path(data_dir))
    machine = {"device": device, "eval_device": eval_device, "workers": workers, "transport": transport}
    return execution.resume(run_folder, display, rounds, rewind, _path(data_dir), seconds, **machine)


@takes_trust
def report(
    folder: str | Path,
    *,
    data_dir: str | Path | None = None,
    dataset: Any = None,
    trust: bool = False,
    quiet: bool = False,
    json: bool = False,
) -> Results:
    """Gather a run folder, during its run or after it, and write its summary, tables and report."""
    run_folder = RunFolder(folder)
    plan = run_folder.read_plan()
    refuse_read_only(run_folder, "report")
    take_data(plan, dataset, _path(data_dir))
    results = execution.gather_and_conclude(run_folder, Display(quiet, json), _path(data_dir))
    if all(agent["status"] in ("finished", "absent") for agent in results.summary["agents"]):
        with suppress(BadInput), staging.exclusively(run_folder):  # folders from other hosts come with their secrets
            staging.unstage(run_folder, plan)
    return results


def _follow(rank: int) -> Results:
    """Rank 0 has checked the code that it hands out, and another node may never have seen it."""
    with granting():
        return torchrun.follow(rank)


def _draft(experiment: Experiment, display: Display) -> Draft:
    with display.downloads() as progress:
        draft = draw_plan(experiment, progress)
    return replace(draft, plan=with_secret_noise(draft.plan)) if torchrun.spans_machines() else draft


def _path(path: str | Path | None) -> Path | None:
    return None if path is None else user_path(path)
