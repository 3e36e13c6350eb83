"""Carry a plan out, from its start or from a checkpoint."""

from pathlib import Path
from typing import Any

from agent.transport.kinds import TRANSPORTS
from byzmesh.core import BadInput, quoted
from byzmesh.core.libc import release_freed_memory
from byzmesh.core.plugins import store
from byzmesh.data.dataset import Dataset
from byzmesh.runlog.records import Plan, RunFolder
from byzmesh.runlog.records.samples import SamplesLost, reload_dataset
from byzmesh.runlog.reports.writing import write_outputs
from byzmesh.runlog.results.outputs import read_outputs
from byzmesh.runlog.results.summary import planned
from launcher.api import moving, resuming, staging
from launcher.api.storage import disk_space, refuse_read_only, writing_to
from launcher.engines import torchrun
from launcher.engines.base import Ending, Engine, FirstRounds
from launcher.engines.processes import ProcessEngine
from launcher.planning.churn import with_absences
from launcher.planning.draft import Draft
from launcher.planning.graph import rewired_to_the_end
from launcher.planning.rehearsing import lost_state, refuse_unloadable
from launcher.planning.synchrony import refuse_for_duration
from launcher.results import Results, RunFailed
from launcher.terminal.display import Display
from launcher.terminal.signals import ending_in_order


def start(draft: Draft, display: Display) -> Results:
    """Check that a new run fits, create its folder, and run it. A dry run stops after the check."""
    plan = draft.plan
    _engine(plan).check(plan, RunFolder(draft.given.out or "runs").path)
    display.setup(plan)
    if draft.given.dry_run:
        display.planned(summary := planned(plan))
        return Results(None, summary, [], [], summary["settings"])
    with disk_space("start the run again"):
        folder = staging.create_folder(draft)
    data = [draft.dataset]
    del draft
    with staging.exclusively(folder):
        return _execute(folder, plan, 0, data, display)


def resume(
    folder: RunFolder,
    display: Display,
    rounds: int | None = None,
    rewind: bool = False,
    data_dir: Path | None = None,
    duration: float | None = None,
    **machine: Any,
) -> Results:
    """Rewind a run to its newest checkpoints, and run it to its end, or to these `rounds` and this `duration`.

    `machine` has the settings that `moving.moved` takes.
    """
    before = folder.read_plan()
    length = {"rounds": rounds or before.rounds, "duration": duration or before.settings.duration}
    here, extended = moving.moved(before, **machine), before.with_settings(**length).settings != before.settings
    plan = here.with_settings(**length)
    refuse_read_only(folder, "resume")
    with staging.exclusively(folder):
        if folder.read_plan().settings != before.settings:
            raise BadInput(f"Another command has just resumed {folder.path}. Look at it with `launch report`.")
        resuming.refuse_if_running(folder, plan)
        if not extended and read_outputs(folder).summary["status"] in ("finished", "diverged"):
            complete = f"This run is complete. To extend it, give --{'duration' if plan.timetable else 'rounds'}."
            if torchrun.rank() == 0:
                raise BadInput(complete)
            display.warn(complete)
            return gather_and_conclude(folder, display, data_dir)
        _engine(here).check(here, None)
        store.refuse_untrusted(folder.plugins)
        refuse_unloadable(plan)
        dataset = reload_dataset(plan, data_dir)
        folder.read_shards()  # if they are damaged, say so before anything is rewound
        refuse_for_duration(plan := with_absences(rewired_to_the_end(plan)))
        if lost := lost_state(plan, dataset, resuming.newest_checkpoints(folder, plan)):
            if not rewind:
                advice = (
                    "Add --rewind to start it again from round 0, after copying the folder if you need its results."
                )
                raise BadInput(f"This run cannot be resumed, since {lost}. {advice}")
            plan, first_rounds = plan.with_settings(checkpoint_every=0), dict.fromkeys(plan.present, 0)
        else:
            first_rounds = resuming.first_rounds(folder, plan, may_discard=rewind)
        k = min(first_rounds[n] for n in plan.honest)
        plan = moving.with_provenance(moving.with_remarks(plan, before, k), k)
        with writing_to(folder.path, "use `launch resume` again"):
            staging.unstage(folder, plan)  # agents would run any code that lies in their shards
            resuming.rewind(folder, plan, first_rounds)
            resuming.save_changes(folder, plan, before)
        display.setup(plan, (first_rounds[n] for n in plan.honest))
        data: list[Dataset | None] = [dataset]
        del dataset
        return _execute(folder, plan, first_rounds, data, display)


def gather_and_conclude(folder: RunFolder, display: Display, data_dir: Path | None) -> Results:
    """Evaluate the snapshots that are still waiting, and then `conclude`."""
    from byzmesh.runlog.evaluation.gather import gather

    with writing_to(folder.path, "use `launch report` again"):
        try:
            gather(folder.path, data_dir)
        except SamplesLost as error:
            display.warn(f"Some rounds are not evaluated, and are left out. {error}")
        return conclude(folder, display)


def _execute(
    folder: RunFolder, plan: Plan, first_rounds: FirstRounds, data: list[Dataset | None], display: Display
) -> Results:
    advice = "start the run again" if plan.script else f"use `launch resume {quoted(folder.path)}`"
    with ending_in_order(), writing_to(folder.path, advice):
        try:
            with display.training(plan):
                ending = _train(folder, plan, first_rounds, data, display)
        except KeyboardInterrupt:
            conclude(folder, display)
            raise
        finally:
            staging.unstage(folder, plan)
        results = conclude(folder, display)
        if ending.problem or results.status in ("failed", "interrupted"):
            lines = (" ".join(results.summary["notes"][:1]) or "Its agents were stopped").splitlines()
            cause = " ".join(dict.fromkeys([lines[0], lines[-1]]))  # the note has the traceback between them
            message = ending.problem or f"The run failed. {cause.rstrip('.')}. Logs are in {folder.agents}."
            raise RunFailed(message, results) from ending.cause
    return results


def _train(
    folder: RunFolder, plan: Plan, first_rounds: FirstRounds, data: list[Dataset | None], display: Display
) -> Ending:
    """The data set is taken out of its list, so that its memory is free once the agents have their shards."""
    engine = _engine(plan)
    engine.stage(folder, plan, data.pop())
    release_freed_memory()
    return engine.run(folder, plan, first_rounds, display)


def _engine(plan: Plan) -> Engine:
    if torchrun.rank() == 0:
        return torchrun.TorchrunEngine()
    if plan.simulated:
        from launcher.engines.simulated import SimulatedEngine

        return SimulatedEngine()
    if TRANSPORTS[plan.settings.transport].in_process:
        from launcher.engines.inproc import InprocEngine

        return InprocEngine()
    return ProcessEngine()


def conclude(folder: RunFolder, display: Display) -> Results:
    """Write a run's summary, tables and report from what has been evaluated, and show them."""
    outputs = write_outputs(folder, display.report)
    display.feed.finish(folder, outputs)
    display.result(folder.path, outputs)
    settings = outputs.plan.stated_settings
    return Results(folder.path, outputs.summary, outputs.metrics, outputs.agent_metrics, settings)
