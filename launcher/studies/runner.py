"""The running of a study's cells: what it will cost, its progress, and skipping what is done."""

from __future__ import annotations

import shutil
import time
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import ExitStack, closing
from dataclasses import replace
from pathlib import Path

from agent.transport.kinds import TRANSPORTS
from byzmesh.core import BadInput, user_path
from byzmesh.core.devices import gpus
from byzmesh.core.files import write_record
from byzmesh.core.plugins import store as plugins
from byzmesh.data.dataset import Unavailable
from byzmesh.data.datasets.loading import forget_loaded
from byzmesh.runlog.results import describe
from byzmesh.runlog.results.paths import paths_in
from launcher.api.storage import writing_to
from launcher.config.experiment import Experiment, ReleasedExperiment
from launcher.config.inputs import with_absolute_paths
from launcher.planning.cost import duration
from launcher.planning.data import Found, asked_task, find_data, keep_data
from launcher.planning.released import spelled_out
from launcher.results import RunFailed
from launcher.studies import clusters, executors
from launcher.studies import old_cells as old
from launcher.studies.budget import Budget
from launcher.studies.cells import Begun, Cell, Outcome, read_outcome
from launcher.studies.folder import StudyFolder, StudyMarker, entry
from launcher.studies.readings import Inputs, difference, draft_of
from launcher.terminal.display import Display

DONE = ("finished", "diverged", "degraded")
MOST_CHECKED = 200
DEFAULT_DATA = "mnist"


class StudyRunner:
    """Runs the cells of a study that are not done yet, and keeps their outcomes in its folder.

    Use it in a `with` around both the cells and the outputs: the folder is its own from the first cell to that end.
    """

    def __init__(
        self,
        out: str | Path,
        marker: StudyMarker,
        jobs: int | None = None,
        scheduler: str | None = None,
        quiet: bool = False,
        as_json: bool = False,
        keeps_runs: bool = True,
        old_cells: str | None = None,
    ) -> None:
        """Unless it `keeps_runs`, only the outcome of a cell stays once that is done, and not its run folder."""
        if jobs is not None and jobs < 1:
            raise BadInput(f"--jobs cannot be {jobs}: make it 1 or more.")
        if scheduler:
            clusters.slurm_options(scheduler)  # it refuses bad ones, also in a dry run
        self.out = user_path(out).absolute()
        self.display = Display(quiet, as_json)
        self._jobs, self._scheduler, self._keeps_runs = jobs, scheduler, keeps_runs
        self._data: dict[object, Found] = {}
        self._budget = Budget(keeps_runs)
        self._old_cells = old.choice_of(old_cells)
        self._inputs = Inputs()
        self._used: dict[str, Outcome] = {}
        self._others: dict[str, str] = {}
        """By the key of a cell that was used: the other code that made it, if any."""
        self._redoing = 0.0
        """The seconds that this command is expected to spend on cells of other code."""
        self._folder = StudyFolder(self.out, marker)
        self._claim = ExitStack()
        self._is_claimed = False
        self._cluster: clusters.Cluster | None = None
        self.store = self._folder.cells
        self.paths = {str(self.store)}
        """The texts that name the study's files, so that a report can leave their folders out."""

    def __enter__(self) -> StudyRunner:
        return self

    def __exit__(self, *error: object) -> None:
        forget_loaded()
        self._claim.close()

    @classmethod
    def for_experiment(cls, experiment: Experiment, name: str, jobs: int | None, old_cells: str | None) -> StudyRunner:
        """By default in a folder of the experiment's own, so that the same command finds its cells again."""
        if experiment.script:
            raise BadInput(
                f"`launch {name}` needs the built-in loop's data and losses. Leave --script out, or use a sweep."
            )
        out = experiment.out or Path("runs", f"{name}-{Cell.of(with_absolute_paths(experiment)).key[:8]}")
        marker = StudyMarker(name, contents=[entry(experiment)])
        return cls(out, marker, jobs, quiet=experiment.quiet, as_json=experiment.as_json, old_cells=old_cells)

    @property
    def is_released(self) -> bool:
        """Whether its folder keeps the defaults of version 0.2.0."""
        return self._folder.marker.released

    def settle(self, experiment: Experiment) -> Experiment:
        """Find the data once, and name it in every cell: none may fall back on another set by itself."""
        experiment = with_absolute_paths(experiment)
        if experiment.script:
            return experiment
        if self.is_released:
            experiment = ReleasedExperiment(**experiment.model_dump(by_alias=True, exclude_unset=True))
        found = self.found(experiment)
        return experiment.model_copy(update={"dataset": experiment.dataset or str(found.choice)})

    def found(self, experiment: Experiment) -> Found:
        """The data of an experiment, read once for all that have the same."""
        dataset = experiment.dataset or DEFAULT_DATA
        task = asked_task(experiment)
        if (key := (dataset, experiment.data_dir, task)) not in self._data:
            named = spelled_out(experiment.model_copy(update={"dataset": dataset}))
            try:
                with self.display.downloads() as progress:
                    keep_data(named, progress)
                    found = find_data(named, 1, progress)
            except Unavailable as error:
                if experiment.dataset:
                    raise
                raise Unavailable(
                    f"{error} A study never takes other data in its place. For a small set that needs no download, "
                    "add `dataset: digits` to the sweep's `base:`, or to the file of its --config."
                ) from error
            for warning in found.warnings:
                self.display.warn(warning)
            self._data[key] = found
        return self._data[key]

    def announce(self, cells: Iterable[Cell]) -> list[Cell]:
        """Say what is left to do, and what it will cost. Returns those cells."""
        unique = {cell.key: cell for cell in cells}
        todo = list[Cell]()
        outdated = dict[str, str]()
        stale = 0
        for key, cell in unique.items():
            if (outcome := self._stored(cell)) is None:
                todo.append(cell)
            elif difference(outcome.reading, self._inputs.reading(cell)):
                todo.append(cell)
                stale += 1
            elif self._old_cells != "keep" and key not in self._used and (code := old.other_code(cell, outcome)):
                todo.append(cell)
                outdated[key] = code
        self._check(todo, nothing_done=len(todo) == len(unique))
        jobs = min(len(todo), self._jobs or executors.default_jobs(todo)) if not self._scheduler else None
        price = self._budget.text(todo, jobs) if todo else ""
        self.display.say(f"{len(unique):,} cells, {len(unique) - len(todo):,} already done. {price}")
        if stale:
            self.display.say(f"{stale:,} stored cell(s) read other data or another graph, so they are among the rest.")
        if outdated:
            self._redoing += self._budget.seconds(unique[key] for key in outdated) / (jobs or 1)
            self.display.warn(f"{old.note(outdated.values())} They do not count as done.")
        return todo

    def run(
        self, cells: Sequence[Cell], warns: bool = True, beginning: Callable[[], None] | None = None
    ) -> dict[str, Outcome]:
        """Every cell's outcome, by key. It `warns` of a cell that fails, which the next run tries again.

        If any must run, `beginning` is called first. From then on, every outcome of theirs in the folder counts.
        """
        self.paths.update(paths_in(value for cell in cells for value in cell.settings.values()))
        if self.store.is_dir():
            self.claim()  # or what is done could change after it was counted
        todo = self.announce(cells)
        failed = {}
        if self._old_cells is None and self._redoing > old.MOST_SECONDS:
            raise BadInput(f"Redoing the cells of other code would take about {duration(self._redoing)}. {old.OFFER}")
        self._inputs.confirm(cells)
        todo = [replace(cell, reading=self._inputs.reading(cell)) for cell in todo]
        self.claim()
        with writing_to(self.out, "run the same command again"):
            old.set_aside([path for cell in todo for path in self._replaced(cell)], self.store)
            for cell in todo:  # a cell that was begun goes on by its own plan, and its fork has no terminal
                code = self.store / cell.key / plugins.FOLDER
                plugins.adopt(code)
                plugins.refuse_untrusted(code)
            if todo and beginning:
                beginning()
            for cell, outcome in self._run_cells(todo):
                if outcome.status in DONE:
                    write_record(self.outcome_file(cell), outcome)
                    if not self._keeps_runs:
                        shutil.rmtree(self.store / cell.key, ignore_errors=True)
                else:
                    failed[cell.key] = outcome
                    if warns:
                        self.display.warn(f"Cell {cell.key} failed: {outcome.error}")
            found = {cell.key: failed.get(cell.key) or read_outcome(self.outcome_file(cell)) for cell in cells}
            self._use([cell for cell in cells if cell.key not in failed], found)
            return found

    @property
    def mixture(self) -> str:
        """For a table: that its cells were not all made by the same code, if so."""
        return old.mixture(self._used.values())

    @property
    def made_with(self) -> str:
        """For a report: a sentence on what made the cells that were used."""
        return describe.made_with(each for outcome in self._used.values() for each in outcome.made_with or [None])

    @property
    def remarks(self) -> list[str]:
        """For a report: that some of those are from other code, if they are."""
        note = old.note(self._others.values())
        return [note] if note else []

    def claim(self) -> None:
        """Make the folder, mark it as this study's, and keep other commands out of it."""
        if not self._is_claimed:
            self._claim.enter_context(self._folder.claimed())
            self._is_claimed = True

    def outcome_file(self, cell: Cell) -> Path:
        """Where it is kept once the cell is done."""
        return self.store / f"{cell.key}.json"

    def _check(self, cells: Sequence[Cell], nothing_done: bool) -> None:
        """Single cells may fail later. A study of which no cell can run is bad input."""
        if any(TRANSPORTS[cell.given.transport].gpu_per_rank for cell in cells):
            raise BadInput("A study gives each cell one GPU, so nccl has nothing to link. Leave the transport out.")
        for device in {each for cell in cells for each in (cell.given.device, cell.given.eval_device) if each}:
            gpus("cpu" if self._scheduler else device)
        if not nothing_done:
            return
        refusals = []
        for cell in cells[:MOST_CHECKED]:
            try:
                draft_of(cell)
                return
            except BadInput as error:
                refusals.append(error)
        if refusals and len(refusals) == len(cells):
            raise refusals[0]

    def _run_cells(self, cells: Sequence[Cell]) -> Iterator[tuple[Cell, Outcome]]:
        if not cells:
            return
        if self._scheduler:
            outcomes = executors.on_dask(cells, self._connected(self._scheduler))
        else:
            outcomes = executors.locally(cells, self.store, self._jobs)
        began = time.monotonic()
        done = 0
        with closing(outcomes), self.display.counting("cell", len(cells)) as show:
            for ended in outcomes:
                if ended:
                    done += 1
                    yield ended
                left = (time.monotonic() - began) / done * (len(cells) - done) if done else None
                show(done, f"about {duration(left)} left" if left else "")

    def _connected(self, scheduler: str) -> clusters.Cluster:
        """Once for all stages of a study, since jobs may wait long in a queue."""
        if self._cluster is None:
            jobs = self._jobs or clusters.SLURM_JOBS
            self._cluster = self._claim.enter_context(clusters.connected(scheduler, jobs, self.store / "slurm"))
        return self._cluster

    def _stored(self, cell: Cell) -> Outcome | None:
        try:
            outcome = read_outcome(self.outcome_file(cell))
        except BadInput:
            return None
        return outcome if outcome.status in DONE else None

    def _replaced(self, cell: Cell) -> list[Path]:
        """What must make way for this cell: all that is there, unless it is a run that may go on."""
        outcome = self.outcome_file(cell)
        folder = self.store / cell.key
        if outcome.exists():
            return [outcome, folder]
        if not (folder / "plan.json").exists():
            return []
        begun = Begun.of(folder)
        is_outdated = self._old_cells != "keep" and old.was_begun_by_other_code(cell, folder)
        return [] if begun and begun.reading == cell.reading and not is_outdated else [folder]

    def _use(self, cells: Sequence[Cell], outcomes: dict[str, Outcome]) -> None:
        """Even new cells may be of other code: a Dask worker has its own, and the installed one can change."""
        self._used |= {cell.key: outcomes[cell.key] for cell in cells}
        news = {cell.key: old.other_code(cell, outcomes[cell.key]) for cell in cells if cell.key not in self._others}
        self._others |= news
        if self._old_cells != "keep" and self.mixture:
            raise RunFailed(
                f"No table was written, since different code made its cells. {old.note(self._others.values())} "
                "Install the same versions wherever cells run, and run the command again; or add --old-cells keep."
            )
        if self._old_cells != "keep" and (note := old.note(news.values())):
            self.display.warn(f"{note} A rerun takes them as done only with --old-cells keep.")
        write_record(self.out / "provenance.json", old.Provenances.of(self._used.values()))
