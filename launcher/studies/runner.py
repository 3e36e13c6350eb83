"""A study's folder, and the running of its cells: what it will cost, its progress, and skipping what is done."""

from __future__ import annotations

import shutil
import time
from collections.abc import Iterable, Iterator, Sequence
from contextlib import closing
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any, ClassVar

from agent.transport.kinds import TRANSPORTS
from byzmesh.core import BadInput, quoted, user_path
from byzmesh.core.devices import gpus
from byzmesh.core.files import read_record, write_record
from byzmesh.core.plugins import store as plugins
from byzmesh.runlog.results import describe
from launcher.api.staging import holding, is_occupied, writing_out
from launcher.api.storage import writing_to
from launcher.config.experiment import Experiment, ReleasedExperiment
from launcher.config.inputs import with_absolute_paths
from launcher.planning.data import Found, asked_task, find_data
from launcher.planning.draft import draw_plan
from launcher.planning.released import spelled_out
from launcher.studies import old_cells as old
from launcher.studies import workers
from launcher.studies.cells import Cell, Outcome, read_outcome
from launcher.studies.cost import Cost, Workload, duration
from launcher.terminal.display import Display

DONE = ("finished", "diverged", "degraded")
MOST_CHECKED = 200


@dataclass(frozen=True)
class StudyMarker:
    """study.json: which study a folder belongs to."""

    FORMAT: ClassVar[int] = 2

    command: str
    source: str = ""
    released: bool = False
    """Version 0.1.0 or 0.2.0 began it, so all its cells have the defaults of those."""

    def admits(self, other: StudyMarker) -> bool:
        """Whether `other` may use this folder: it is the same command, though its sweep file may have moved."""
        return self.command == other.command and (self.source == other.source or not Path(self.source).exists())


def _upgraded_marker(fields: dict[str, Any]) -> dict[str, Any]:
    return fields | {"released": True} if fields["format"] == 1 else fields


class StudyRunner:
    """Runs the cells of a study that are not done yet, and keeps their outcomes in its folder."""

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
        self.out, self.display = user_path(out).absolute(), Display(quiet, as_json)
        self.store = self.out / "cells"
        self._jobs, self._scheduler, self._keeps_runs = jobs, scheduler, keeps_runs
        self._data: dict[tuple[str | None, str | None], Found] = {}
        """By the data set's name and the task that was asked for."""
        self._workloads: dict[object, Workload] = {}
        self._marker, self._old_cells = marker, old.choice_of(old_cells)
        self._used: dict[str, Outcome] = {}
        self._others: dict[str, str] = {}
        """By the key of a finished cell that this command has met: the other code that made it, if any."""
        self._check_folder()

    @classmethod
    def for_experiment(cls, experiment: Experiment, name: str, jobs: int | None, old_cells: str | None) -> StudyRunner:
        """By default in a folder of the experiment's own, so that the same command finds its cells again."""
        out = experiment.out or Path("runs", f"{name}-{Cell.of(with_absolute_paths(experiment)).key[:8]}")
        return cls(
            out, StudyMarker(name), jobs, quiet=experiment.quiet, as_json=experiment.as_json, old_cells=old_cells
        )

    @property
    def is_released(self) -> bool:
        """Whether its folder keeps the defaults of version 0.2.0."""
        return self._marker.released

    def settle(self, experiment: Experiment) -> Experiment:
        """Find the data once, and name it in every cell: none may fall back on another set by itself."""
        experiment = with_absolute_paths(experiment)
        if self.is_released:
            experiment = ReleasedExperiment(**experiment.model_dump(by_alias=True, exclude_unset=True))
        found = self.found(experiment)
        return experiment.model_copy(update={"dataset": experiment.dataset or str(found.choice)})

    def found(self, experiment: Experiment) -> Found:
        """The data of an experiment, read once for all that have the same."""
        if (key := (experiment.dataset, task := asked_task(experiment))) not in self._data:
            with self.display.downloads() as progress:
                found = find_data(spelled_out(experiment), 1, progress)
            for warning in found.warnings:
                self.display.warn(warning)
            self._data[key] = self._data[experiment.dataset or str(found.choice), task] = found
        return self._data[key]

    def announce(self, cells: Iterable[Cell]) -> list[Cell]:
        """Say what is left to do, and what it will cost. Returns those cells."""
        unique = {cell.key: cell for cell in cells}
        done = {key: outcome for key, cell in unique.items() if (outcome := self._done(cell))}
        todo = [cell for key, cell in unique.items() if key not in done]
        self._tell_of_other_code((unique[key], outcome) for key, outcome in done.items())
        self._check(todo, nothing_done=len(todo) == len(unique))
        cost = Cost()
        for cell in todo:
            cost.add(experiment := cell.experiment(), self._workload(experiment))
        jobs = min(len(todo), self._jobs or workers.default_jobs(todo)) if not self._scheduler else None
        if todo and not self._keeps_runs:
            cost.disk *= (jobs or 1) / len(todo)
        price = cost.text(jobs) if todo else ""
        self.display.say(f"{len(unique):,} cells, {len(unique) - len(todo):,} already done. {price}")
        return todo

    def run(self, cells: Sequence[Cell], warns: bool = True) -> dict[str, Outcome]:
        """Every cell's outcome, by key. It `warns` of a cell that fails, which the next run tries again."""
        todo, failed = self.announce(cells), {}
        self.claim()
        for cell in todo:  # a cell that was begun goes on by its own plan, and its fork has no terminal
            plugins.adopt(code := self.store / cell.key / plugins.FOLDER)
            plugins.announce(code)
        refusal = f"The study in {self.out} is still going. Wait for it, or stop it first."
        with writing_to(self.out, "run the same command again"), holding(self.store, refusal):
            if self._old_cells == "redo":
                old.set_aside([path for cell in todo for path in self._replaced(cell)], self.store)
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
            self._used |= {key: outcome for key, outcome in found.items() if key not in failed}
            self._tell_of_other_code((cell, found[cell.key]) for cell in todo if cell.key not in failed)
            write_record(self.out / "provenance.json", old.Provenances.of(self._used.values()))
            return found

    @property
    def made_with(self) -> str:
        """For a report: a sentence on what made the cells that were used."""
        return describe.made_with(each for outcome in self._used.values() for each in outcome.made_with or [None])

    @property
    def remarks(self) -> list[str]:
        """For a report: that some of those are from other code, if they are."""
        return [note] if (note := old.note(self._others.values())) else []

    def claim(self) -> None:
        """Make the folder, and mark it as this study's."""
        with writing_out("create", self.store):
            self.out.mkdir(parents=True, exist_ok=True)
            write_record(self.out / "study.json", self._marker)
            self.store.mkdir(exist_ok=True)

    def outcome_file(self, cell: Cell) -> Path:
        """Where it is kept once the cell is done."""
        return self.store / f"{cell.key}.json"

    def _workload(self, experiment: Experiment) -> Workload:
        if (key := (experiment.dataset, experiment.task, experiment.model)) not in self._workloads:
            self._workloads[key] = Workload.of(experiment, self.found(experiment).dataset)
        return self._workloads[key]

    def _check_folder(self) -> None:
        if (path := self.out / "study.json").is_file():
            if not (owner := read_record(path, StudyMarker, _upgraded_marker)).admits(self._marker):
                command = f"launch {owner.command} {owner.source and quoted(owner.source)}".strip()
                raise BadInput(f"{self.out} holds the results of `{command}`. Choose another --out.")
            if owner.released:
                self._marker = replace(self._marker, released=True)
                self.display.say("This study keeps the defaults of version 0.2.0. For today's, choose another --out.")
        elif is_occupied(self.out):
            raise BadInput(f"{self.out} holds something other than a study. Choose another --out.")

    def _check(self, cells: Sequence[Cell], nothing_done: bool) -> None:
        """Single cells may fail later. A study of which no cell can run is bad input."""
        if any(TRANSPORTS[cell.given.transport].gpu_per_rank for cell in cells):
            raise BadInput("A study gives each cell one GPU, so nccl has nothing to link. Leave the transport out.")
        for device in {each for cell in cells for each in (cell.given.device, cell.given.eval_device) if each}:
            gpus("cpu" if self._scheduler else device)
        refusals = []
        for cell in cells[:MOST_CHECKED] if nothing_done else ():
            try:
                draw_plan(cell.experiment(), None)
                return
            except BadInput as error:
                refusals.append(error)
        if refusals and len(refusals) == len(cells):
            raise refusals[0]

    def _run_cells(self, cells: Sequence[Cell]) -> Iterator[tuple[Cell, Outcome]]:
        if not cells:
            return
        if self._scheduler:
            outcomes = workers.on_dask(cells, self._scheduler)
        else:
            outcomes = workers.locally(cells, self.store, self._jobs)
        began, done = time.monotonic(), 0
        with closing(outcomes), self.display.counting("cell", len(cells)) as show:
            for ended in outcomes:
                if ended:
                    done += 1
                    yield ended
                left = (time.monotonic() - began) / done * (len(cells) - done) if done else None
                show(done, f"about {duration(left)} left" if left else "")

    def _done(self, cell: Cell) -> Outcome | None:
        """Its outcome, unless it has to be run."""
        try:
            outcome = read_outcome(self.outcome_file(cell))
        except BadInput:
            return None
        is_unwanted = self._old_cells == "redo" and cell.key not in self._used and old.other_code(cell, outcome)
        return outcome if outcome.status in DONE and not is_unwanted else None

    def _replaced(self, cell: Cell) -> list[Path]:
        """What must make way, if this cell is to be made by the installed code alone."""
        outcome, folder = self.outcome_file(cell), self.store / cell.key
        return [outcome, folder] if outcome.exists() or old.was_begun_by_other_code(cell, folder) else []

    def _tell_of_other_code(self, done: Iterable[tuple[Cell, Outcome]]) -> None:
        news = {cell.key: old.other_code(cell, outcome) for cell, outcome in done if cell.key not in self._others}
        self._others |= news
        if (note := old.note(news.values())) and self._old_cells != "keep":
            self.display.warn(note if self._old_cells else f"{note} {old.OFFER}")
