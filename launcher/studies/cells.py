"""One run of a study: what identifies it, how it is carried out, and what is kept of it."""

from __future__ import annotations

import hashlib
import json
import shutil
import tempfile
import threading
import time
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass, field, replace
from functools import cached_property, lru_cache, partial
from importlib import import_module
from pathlib import Path
from typing import Any, ClassVar

from byzmesh.core import BadInput
from byzmesh.core.files import adapter, read_record, write_record
from byzmesh.core.packages import is_ours
from byzmesh.core.plugins import choose, split_spec, store
from byzmesh.core.plugins.registry import forget_plugins
from byzmesh.core.provenance import Provenance, provenance
from byzmesh.core.settings import RunSettings
from byzmesh.data.dataset import Source
from byzmesh.data.datasets.loading import keep_loaded
from byzmesh.data.datasets.registry import DATASETS
from byzmesh.learning.models.registry import MODELS
from byzmesh.runlog.records import RunFolder
from byzmesh.runlog.records.samples import reload_dataset
from byzmesh.runlog.results.stats import Row
from launcher.api import execution
from launcher.config.experiment import INVOCATION, Experiment, ReleasedExperiment
from launcher.config.files import FORMAT
from launcher.config.inputs import data_files, plugins_of
from launcher.planning.data import asked_task, data_folder
from launcher.planning.draft import draw_plan
from launcher.results import Results, RunFailed
from launcher.studies.faults import unasked_fault
from launcher.studies.old_outcomes import upgraded_outcome
from launcher.studies.readings import Reading, lazy_reading, reading_of, refuse_changed
from launcher.terminal.display import Display

SETTLED_SECONDS = 2
"""A file that is younger may change again without a new time stamp."""
_ONE_AT_A_TIME = threading.Lock()
"""torch's thread count and random state belong to the whole process."""


@dataclass(frozen=True)
class Swap:
    """For a twin run: the sample at this place in this agent's shard becomes another of the training set."""

    agent: int
    place: int
    sample: int


@dataclass(frozen=True)
class Cell:
    """One run of a study, in a form that can be stored or sent to a worker."""

    settings: dict[str, Any]
    """Those that are not at their defaults."""
    swap: Swap | None = None
    plugins: dict[str, str] = field(default_factory=dict)
    """Each plug-in's file, and its code as it was when the study began."""
    inputs: list[str] = field(default_factory=list)
    """The digests of the other files that its settings name, as they were then."""
    released: bool = False
    """Its defaults are those of version 0.2.0."""
    reading: Reading | None = None
    """What it has to find when it reads its inputs, or else fail."""

    @classmethod
    def of(cls, experiment: Experiment, swap: Swap | None = None) -> Cell:
        """The cell that runs this experiment, with its plug-ins as they are now."""
        settings = experiment.model_dump(mode="json", exclude_defaults=True, exclude=INVOCATION)
        if experiment.duration and "rounds" in experiment.model_fields_set:
            settings["rounds"] = experiment.rounds  # even the default limits such a run, once it is given
        inputs = list(map(_digest, data_files(experiment)))
        return cls(settings, swap, plugins_of(experiment), inputs, isinstance(experiment, ReleasedExperiment))

    def experiment(self, out: Path | None = None) -> Experiment:
        """The one that it runs."""
        return (ReleasedExperiment if self.released else Experiment)(**self.settings, out=out)

    @cached_property
    def given(self) -> RunSettings:
        """The settings with their defaults. No component is looked up, so no code of the user's runs."""
        return RunSettings(**self.settings)

    @cached_property
    def key(self) -> str:
        """The same for the same work, so that a rerun can skip it; another once an input file has changed."""
        settings = {name: value for name, value in self.settings.items() if name != "data_dir"}
        swap = self.swap and (self.swap.agent, self.swap.place, self.swap.sample)
        contents = [*self.inputs, *self.plugins.values()]
        defaults = [] if self.released else [FORMAT]  # the settings leave those out
        described = json.dumps([settings, swap, contents, *defaults], sort_keys=True)
        return hashlib.sha256(described.encode()).hexdigest()[:16]


@dataclass(frozen=True)
class Outcome:
    """What a study keeps of a cell: how it ended, and its metrics at every evaluated round."""

    status: str
    error: str = ""
    settings: dict[str, Any] = field(default_factory=dict)
    dataset: str = ""
    model_sha256: str | None = None
    warnings: list[str] = field(default_factory=list)
    metrics: list[Row] = field(default_factory=list)
    own: list[Row] = field(default_factory=list)
    """Each honest agent's own metrics at the last round."""
    clock: str | None = None
    """Whether its seconds are `measured` or `simulated`. None in what was stored before runs kept time."""
    made_with: list[Provenance | None] = field(default_factory=list)
    """As in its plan."""
    left_behind: list[int] = field(default_factory=list)
    """As in its summary."""
    reading: Reading = field(default_factory=dict)
    """What it found when it read its inputs."""


@dataclass(frozen=True)
class Begun:
    """begun.json: the run in a cell's folder is sound so far, and read this."""

    NAME: ClassVar[str] = "begun.json"

    reading: Reading

    @classmethod
    def of(cls, folder: Path) -> Begun | None:
        """None if no run there can be continued."""
        with suppress(BadInput):
            return read_record(folder / cls.NAME, cls)
        return None


def read_outcome(path: Path) -> Outcome:
    """The outcome in a study's cells/<key>.json, whichever release stored it."""
    return read_record(path, Outcome, partial(upgraded_outcome, path.with_suffix("")))


def run_cell(cell: Cell, folder: Path) -> Outcome:
    """Run a cell in `folder`, going on from a checkpoint if it was cut short there. A failure is an outcome."""
    display = Display(quiet=True, report=False, mute=True)
    try:
        with _ONE_AT_A_TIME, store.pinned(cell.plugins):
            results = _run(cell, RunFolder(folder), display)
            reading = _vouch_for(RunFolder(folder), results)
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
        metrics=results.metrics,
        own=_last_own_rows(results),
        clock=summary["clock"],
        made_with=[each and Provenance(**each) for each in summary["made_with"]],
        left_behind=summary["left_behind"],
        reading=reading,
    )


def prepare(task: Path) -> Callable[[Path], None]:
    """In the fork server: load the code and the data that later cells need too. Errors are the cell's to report."""
    adapter(Outcome)
    import_module("launcher.engines.inproc")
    provenance()
    with suppress(Exception):
        given = read_record(task, Cell).given
        if not DATASETS.is_plugin(split_spec(str(given.dataset))[0]):  # a user's code must not run before a fork
            own_model = MODELS.is_plugin(split_spec(given.model)[0])
            source = Source(data_folder(given.data_dir), task=asked_task(given), own_model=own_model)
            keep_loaded(choose(DATASETS, str(given.dataset)), source)
    return _run_in_fork


def _run_in_fork(task: Path) -> None:
    """A job of the fork server."""
    store.adopt(task.parent.parent / store.FOLDER)
    write_record(task.with_name("outcome.json"), run_cell(read_record(task, Cell), task.parent))


def run_on_worker(cell: Cell, codes: dict[str, bytes]) -> Outcome:
    """A Dask task. Its worker need not share a disk with anyone."""
    store.adopt(codes)
    forget_plugins()  # the worker outlives a study, and a loader may read its data as it is imported
    with tempfile.TemporaryDirectory(prefix="byzmesh-") as folder:
        return run_cell(cell, Path(folder))


def _run(cell: Cell, folder: RunFolder, display: Display) -> Results:
    # A checkpoint lacks the messages under way, so a resumed simulation would not repeat an unbroken one.
    if folder.plan.exists() and not folder.read_plan().simulated:
        if (device := cell.given.device) != "cpu":  # this time it may have been dealt another GPU
            moved = folder.read_plan().with_settings(device=device, eval_device=cell.given.eval_device or device)
            write_record(folder.plan, moved)
        return execution.resume(folder, display, rewind=True)
    for path in folder.contents:  # left by such a run, or by a start that was killed before it had a plan
        shutil.rmtree(path) if path.is_dir() else path.unlink(missing_ok=True)
    store.adopt(folder.path.parent / store.FOLDER)  # reading that run's plan pointed the store to its own copies
    draft = draw_plan(cell.experiment(folder.path), lambda name, done, total: None)
    refuse_changed(reading := reading_of(draft), cell.reading)
    folder.path.mkdir(parents=True, exist_ok=True)
    write_record(folder.path / Begun.NAME, Begun(reading))
    if swap := cell.swap:
        shards = [shard.copy() for shard in draft.shards]
        shards[swap.agent][swap.place] = swap.sample
        draft = replace(draft, shards=shards)
    return execution.start(draft, display)


def _vouch_for(folder: RunFolder, results: Results) -> Reading:
    """What a run has read. One that is no result of its experiment raises, and will start afresh the next time."""
    marker, plan = folder.path / Begun.NAME, folder.read_plan()
    reading = read_record(marker, Begun).reading
    try:
        if fault := unasked_fault(folder, results):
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


def _digest(path: Path) -> str:
    files = sorted(path.rglob("*")) if path.is_dir() else [path]
    return "".join(_file_digest(file) for file in files if file.is_file())


def _file_digest(path: Path) -> str:
    status = path.stat()  # a copy may keep the time of modification, but not that of the last change
    is_settled = time.time() - status.st_ctime > SETTLED_SECONDS
    return _digest_at(path, status.st_ino, status.st_size, status.st_ctime_ns if is_settled else time.time_ns())


@lru_cache(maxsize=4096)
def _digest_at(path: Path, *stamp: int) -> str:
    return hashlib.sha256(path.read_bytes()).hexdigest()
