"""Carry a plan out, from its start or from a checkpoint."""

from __future__ import annotations

from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from byzmesh.core.errors import BadInput
from byzmesh.core.files import is_disk_full
from byzmesh.core.libc import release_freed_memory
from byzmesh.data.dataset import Dataset
from byzmesh.runlog.records.folder import RunFolder
from byzmesh.runlog.records.plan import Plan
from byzmesh.runlog.records.samples import reload_dataset
from byzmesh.runlog.results.describe import listing
from byzmesh.runlog.results.outputs import read_outputs, write_outputs
from byzmesh.runlog.results.summary import planned
from launcher.api import resuming, staging
from launcher.engines import torchrun
from launcher.engines.children import warm_children
from launcher.engines.processes import Supervisor
from launcher.planning.addresses import allow_open_files, check_listenable
from launcher.planning.draft import Draft
from launcher.planning.resources import check_gpus, refuse_what_cannot_fit
from launcher.results import Results, RunFailed
from launcher.terminal.display import Display

COMPLETE = "This run is complete. To extend it, give --rounds."


def start(draft: Draft, display: Display) -> Results:
    plan = draft.plan
    check_machine(plan, RunFolder(draft.given.out or "runs"))
    display.setup(plan)
    if draft.given.dry_run:
        display.planned(summary := planned(plan))
        return Results(None, summary, [], [], plan.settings)
    with disk_space("Free some space, and start the run again."):
        folder = staging.create_folder(draft)
    data = [draft.dataset]
    del draft
    with staging.exclusively(folder):
        return _execute(folder, plan, 0, data, display)


def go_on(
    folder: RunFolder, display: Display, rounds: int | None = None, rewind: bool = False, data_dir: Path | None = None
) -> Results:
    plan = folder.read_plan()
    with staging.exclusively(folder):
        resuming.refuse_if_running(folder, plan)
        if rounds in (None, plan.rounds) and read_outputs(folder).summary["status"] in ("finished", "diverged"):
            if torchrun.rank() == 0:
                raise BadInput(COMPLETE)
            display.warn(COMPLETE)
            return gather_and_conclude(folder, display, data_dir)
        check_machine(plan, folder, resuming=True)
        data, first_round = [reload_dataset(plan, data_dir)], resuming.common_round(folder, plan)
        folder.read_shards()  # if they are damaged, say so before anything is rewound
        plan = resuming.extended(plan, rounds or plan.rounds)
        if not rewind:
            resuming.refuse_long_rewind(folder, plan, first_round)
        with disk_space("Free some space, and use `launch resume` again."):
            resuming.rewind(folder, plan, first_round)
            resuming.save_extension(folder, plan)
        display.setup(plan, first_round)
        return _execute(folder, plan, first_round, data, display)


def gather_and_conclude(folder: RunFolder, display: Display, data_dir: Path | None) -> Results:
    from byzmesh.runlog.evaluation.gather import gather

    with disk_space("Free some space, and use `launch report` again."):
        gather(folder.path, data_dir)
        return conclude(folder, display)


def _execute(folder: RunFolder, plan: Plan, first_round: int, data: list[Dataset], display: Display) -> Results:
    """The data set is taken out of its list, so that its memory is free once the shards are on disk."""
    with disk_space(f"Free some space, and use `launch resume {folder.path}`."):
        try:
            with display.training(plan, first_round):
                staging.stage(folder, plan, data.pop())
                release_freed_memory()
                problem = _train(folder, plan, first_round, display)
        except KeyboardInterrupt:
            conclude(folder, display)
            raise
        finally:
            staging.unstage(folder, plan)
        results = conclude(folder, display)
    if problem or results.status in ("failed", "interrupted"):
        lines = (" ".join(results.summary["notes"][:1]) or "Its agents were stopped").splitlines()
        cause = " ".join(dict.fromkeys([lines[0], lines[-1]]))  # the note has the traceback between them
        raise RunFailed(problem or f"The run failed. {cause.rstrip('.')}. Logs are in {folder.agents}.", results)
    return results


def _train(folder: RunFolder, plan: Plan, first_round: int, display: Display) -> str:
    if plan.settings["transport"] == "inproc":
        from launcher.engines.inproc import run_inproc

        run_inproc(folder, plan, first_round, display)
        return ""
    if torchrun.rank() == 0:
        return _lead(folder, plan, first_round, display)
    with warm_children() as children:
        return Supervisor(folder, plan, children, display).run(first_round)


def _lead(folder: RunFolder, plan: Plan, first_round: int, display: Display) -> str:
    from byzmesh.runlog.evaluation.gather import gather

    if remote := torchrun.lead(folder, plan, first_round, display):
        display.warn(
            f"Agents {listing(remote)} wrote to other machines' disks, so these figures lack them. Copy their "
            f"folders into {folder.agents}, and run `launch report {folder.path}`."
        )
    gather(folder.path)
    return ""


def conclude(folder: RunFolder, display: Display) -> Results:
    outputs = write_outputs(folder, display.report)
    display.result(folder.path, outputs)
    return Results(folder.path, outputs.summary, outputs.metrics, outputs.agent_metrics, outputs.plan.settings)


@contextmanager
def disk_space(advice: str) -> Iterator[None]:
    try:
        yield
    except OSError as error:
        if is_disk_full(error):
            raise RunFailed(f"The disk is full. {advice}") from error
        raise


def check_machine(plan: Plan, folder: RunFolder, resuming: bool = False) -> None:
    """Whether the run can work here. Of a run that spans several nodes, little can be checked."""
    if torchrun.rank() == 0:
        torchrun.check(plan)
        if not torchrun.on_one_node():
            return
    check_gpus(plan)
    if plan.settings["transport"] != "inproc":
        check_listenable(plan.settings["listen"])
    refuse_what_cannot_fit(plan, None if resuming else folder.path)
    allow_open_files(256 + 4 * len(plan.agents))
