"""Carry out one cell, and make sure that its run is a result of the experiment that it stands for."""

from __future__ import annotations

import shutil
import tempfile
import threading
from collections.abc import Callable
from contextlib import suppress
from dataclasses import replace
from importlib import import_module
from pathlib import Path

from byzmesh.core import BadInput
from byzmesh.core.files import adapter, read_record, write_record
from byzmesh.core.packages import is_ours
from byzmesh.core.plugins import store
from byzmesh.core.plugins.registry import forget_plugins
from byzmesh.core.provenance import Provenance, provenance
from byzmesh.core.settings import Settings
from byzmesh.runlog.records import Journals, Plan, RunFolder
from byzmesh.runlog.records.samples import reload_dataset
from byzmesh.runlog.results.stats import Row
from launcher.api import execution
from launcher.config.experiment import Experiment
from launcher.config.privacyspec import NONE
from launcher.planning.data import keep_data
from launcher.planning.draft import draw_plan
from launcher.results import Results, RunFailed
from launcher.studies import script_cells
from launcher.studies.cells import Begun, Cell, Outcome, Reading
from launcher.studies.readings import lazy_reading, reading_of, refuse_changed
from launcher.terminal.display import Display
from topologies.registry import TOPOLOGIES

_ONE_AT_A_TIME = threading.Lock()
"""torch's thread count and random state belong to the whole process."""


def run_cell(cell: Cell, folder: Path) -> Outcome:
    """Run a cell in `folder`, going on from a checkpoint if it was cut short there. A failure is an outcome."""
    display = Display(quiet=True, report=False, mute=True)
    try:
        with _ONE_AT_A_TIME, store.pinned(cell.plugins):
            results = _run(cell, RunFolder(folder), display)
            plan = RunFolder(folder).read_plan()
            reading = _vouch_for(RunFolder(folder), plan, results)
    except Exception as error:
        return Outcome("failed", f"{error}" if is_ours(type(error).__module__) else repr(error))
    for checkpoints in folder.glob("agents/*/checkpoints"):
        shutil.rmtree(checkpoints)
    summary = results.summary
    return Outcome(
        status=results.status,
        settings=results.settings,
        dataset=summary["dataset"],
        model_sha256=summary["model_sha256"],
        warnings=[*summary["warnings"], *summary["notes"], *display.feed.problems],
        metrics=script_cells.curve_of(results) if cell.given.script else results.metrics,
        own=script_cells.last_own_rows(results) if cell.given.script else _last_own_rows(results),
        clock=summary["clock"],
        made_with=[each and Provenance(**each) for each in summary["made_with"]],
        left_behind=summary["left_behind"],
        reading=reading,
        has_server=plan.server is not None,
    )


def prepare(task: Path) -> Callable[[Path], None]:
    """In the fork server: load the code and the data that later cells need too. Errors are the cell's to report."""
    adapter(Outcome)
    import_module("launcher.engines.inproc")
    provenance()
    import_module("numpy.ma")  # np.unique loads it on its first call
    for model in (Experiment, Settings):
        model.model_rebuild()  # pydantic otherwise builds its checks on first use, in every fork
    assert TOPOLOGIES.functions
    with suppress(Exception):
        given = read_record(task, Cell).given
        keep_data(given)
        if given.privacy != NONE and given.device == "cpu":
            import_module("opacus")
    return _run_in_fork


def _run_in_fork(task: Path) -> None:
    """A job of the fork server."""
    store.adopt(task.parent.parent / store.FOLDER)
    write_record(task.with_name("outcome.json"), run_cell(read_record(task, Cell), task.parent))


def run_on_dask(cell: Cell, codes: dict[str, bytes]) -> Outcome:
    """Run a cell as a task of Dask, whose processes need not share a disk with anyone."""
    store.adopt(codes)
    forget_plugins()  # this process outlives a study, and a loader may read its data as it is imported
    with tempfile.TemporaryDirectory(prefix="byzmesh-") as folder:
        return run_cell(cell, Path(folder))


def _run(cell: Cell, folder: RunFolder, display: Display) -> Results:
    # A checkpoint lacks the messages under way, so a resumed simulation would not repeat an unbroken one.
    if folder.plan.exists() and not (folder.read_plan().simulated or cell.given.script):
        if (device := cell.given.device) != "cpu":  # this time it may have been dealt another GPU
            moved = folder.read_plan().with_settings(device=device, eval_device=cell.given.eval_device or device)
            write_record(folder.plan, moved)
        return execution.resume(folder, display, rewind=True)
    for path in folder.contents:  # left by such a run, or by a start that was killed before it had a plan
        shutil.rmtree(path) if path.is_dir() else path.unlink(missing_ok=True)
    store.adopt(folder.path.parent / store.FOLDER)  # reading that run's plan pointed the store to its own copies
    draft = draw_plan(cell.experiment(folder.path), lambda name, done, total: None)
    reading = reading_of(draft)
    refuse_changed(reading, cell.reading)
    folder.path.mkdir(parents=True, exist_ok=True)
    write_record(folder.path / Begun.NAME, Begun(reading))
    if swap := cell.swap:
        shards = [shard.copy() for shard in draft.shards]
        shards[swap.agent][swap.place] = swap.sample
        draft = replace(draft, shards=shards)
    return execution.start(draft, display)


def _vouch_for(folder: RunFolder, plan: Plan, results: Results) -> Reading:
    """What a run has read. One that is no result of its experiment raises, and will start afresh the next time."""
    marker = folder.path / Begun.NAME
    reading = read_record(marker, Begun).reading
    try:
        if fault := _unasked_fault(folder, results):
            raise RunFailed(fault)
        if plan.data.lazy:  # its samples were read all along
            refuse_changed(lazy_reading(reload_dataset(plan)), reading)
    except (BadInput, RunFailed):
        marker.unlink()
        raise
    return reading


def _last_own_rows(results: Results) -> list[Row]:
    """An evaluation has a row for each agent that it covers."""
    return results.agent_metrics[-len(results.summary["covers"]) :]


def _unasked_fault(folder: RunFolder, results: Results) -> str:
    """Name a fault that the experiment did not ask for, and that would enter a table as a result. Empty if none."""
    if results.status == "finished":
        return ""
    plan = folder.read_plan()
    for n, status in Journals(folder, plan).statuses.items():
        state = status.state()
        if plan.agents[n].on_wire:
            continue
        if status.rejoined:
            return f"Agent {n} was started again."
        if state in ("killed", "died", "failed") or (n in plan.honest and state != "finished"):
            cause = f"{state} {status.end.get('error') or ''}".strip()
            return f"Agent {n} did not finish: {cause}"
    if results.status == "degraded" and not _asks_for_misses(plan) and not _is_only_silence(plan, results):
        return " ".join(["The run is degraded.", *results.summary["notes"][:1]])
    return ""


def _asks_for_misses(plan: Plan) -> bool:
    settings = plan.settings
    is_shaped = plan.simulated or settings.link or settings.round_timeout
    return bool(is_shaped) or any(agent.on_wire for agent in plan.agents)


def _is_only_silence(plan: Plan, results: Results) -> bool:
    """Whether all that was missed is the messages of attackers that finished: an attack may send nothing."""
    agents = results.summary["agents"]
    senders = {int(sender) for agent in agents for sender in agent["missed"]}
    if not senders or any(agents[n]["skipped"] for n in plan.honest):
        return False
    return all(n in plan.byzantine and agents[n]["status"] == "finished" for n in senders)
