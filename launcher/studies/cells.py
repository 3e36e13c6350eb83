"""One run of a study: what identifies it, how it is carried out, and what is kept of it."""

from __future__ import annotations

import hashlib
import json
import shutil
import tempfile
import threading
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass, field, replace
from functools import cached_property, lru_cache, partial
from importlib import import_module
from pathlib import Path
from typing import Any

from byzmesh.core.files import adapter, read_record, write_record
from byzmesh.core.packages import is_ours
from byzmesh.core.plugins import choose, split_spec, store
from byzmesh.core.provenance import Provenance, provenance
from byzmesh.core.settings import RunSettings
from byzmesh.data.dataset import Source
from byzmesh.data.datasets.loading import keep_loaded
from byzmesh.data.datasets.registry import DATASETS
from byzmesh.runlog.records import RunFolder
from byzmesh.runlog.results.stats import Row
from launcher.api import execution
from launcher.config.experiment import INVOCATION, Experiment, ReleasedExperiment
from launcher.config.files import FORMAT
from launcher.config.inputs import data_files, plugins_of
from launcher.planning.data import asked_task, data_folder
from launcher.planning.draft import draw_plan
from launcher.results import Results
from launcher.studies.old_outcomes import upgraded_outcome
from launcher.terminal.display import Display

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
    """The other files that it reads."""
    released: bool = False
    """Its defaults are those of version 0.2.0."""

    @classmethod
    def of(cls, experiment: Experiment, swap: Swap | None = None) -> Cell:
        """The cell that runs this experiment, with its plug-ins as they are now."""
        settings = experiment.model_dump(mode="json", exclude_defaults=True, exclude=INVOCATION)
        if experiment.duration and "rounds" in experiment.model_fields_set:
            settings["rounds"] = experiment.rounds  # even the default limits such a run, once it is given
        inputs = list(map(str, data_files(experiment)))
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
        contents = [*(_digest(Path(name)) for name in self.inputs), *self.plugins.values()]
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


def read_outcome(path: Path) -> Outcome:
    """The outcome in a study's cells/<key>.json, whichever release stored it."""
    return read_record(path, Outcome, partial(upgraded_outcome, path.with_suffix("")))


def run_cell(cell: Cell, folder: Path) -> Outcome:
    """Run a cell in `folder`, going on from a checkpoint if it was cut short there. A failure is an outcome."""
    display = Display(quiet=True, report=False, mute=True)
    try:
        with _ONE_AT_A_TIME, store.pinned(cell.plugins):
            results = _run(cell, RunFolder(folder), display)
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
    )


def prepare(task: Path) -> Callable[[Path], None]:
    """In the fork server: load the code and the data that later cells need too. Errors are the cell's to report."""
    adapter(Outcome)
    import_module("launcher.engines.inproc")
    provenance()
    with suppress(Exception):
        given = read_record(task, Cell).given
        if not DATASETS.is_plugin(split_spec(str(given.dataset))[0]):  # a user's code must not run before a fork
            keep_loaded(
                choose(DATASETS, str(given.dataset)), Source(data_folder(given.data_dir), task=asked_task(given))
            )
    return _run_in_fork


def _run_in_fork(task: Path) -> None:
    """A job of the fork server."""
    store.adopt(task.parent.parent / store.FOLDER)
    write_record(task.with_name("outcome.json"), run_cell(read_record(task, Cell), task.parent))


def run_on_worker(cell: Cell, codes: dict[str, bytes]) -> Outcome:
    """A Dask task. Its worker need not share a disk with anyone."""
    store.adopt(codes)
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
    if swap := cell.swap:
        shards = [shard.copy() for shard in draft.shards]
        shards[swap.agent][swap.place] = swap.sample
        draft = replace(draft, shards=shards)
    return execution.start(draft, display)


def _last_own_rows(results: Results) -> list[Row]:
    """An evaluation has a row for each agent that it covers."""
    return results.agent_metrics[-len(results.summary["covers"]) :]


def _digest(path: Path) -> str:
    files = sorted(path.rglob("*")) if path.is_dir() else [path]
    return "".join(_file_digest(file, file.stat().st_mtime_ns, file.stat().st_size) for file in files if file.is_file())


@lru_cache(maxsize=64)
def _file_digest(path: Path, modified: int, size: int) -> str:
    return hashlib.sha256(path.read_bytes()).hexdigest()
