"""Turn snapshots into cached figures. Any number of readers may do so at any time, or be killed at it."""

from __future__ import annotations

import io
import os
import time
from functools import cached_property
from pathlib import Path

import torch
from torch import Tensor

from agent.learning.flat import FlatModel, numerics
from agent.storage import read_arrays, replacing, write_record, write_text
from runlog.evaluation import Evaluator, average
from runlog.figures import cached
from runlog.folder import RunFolder
from runlog.journals import Journals
from runlog.samples import run_samples

POLL_SECONDS = 0.1


class Gatherer:
    def __init__(self, folder: RunFolder, data_dir: Path | None = None) -> None:
        self.folder, self.plan, self._data_dir = folder, folder.read_plan(), data_dir
        self.journals = Journals(folder, self.plan)
        self._tried: dict[int, dict[int, int]] = {}
        folder.gathered.path.mkdir(exist_ok=True)

    def gather_newest(self) -> bool:
        """Deal with the newest round that is new to this reader. False if there is none."""
        self.journals.refresh()
        for k, covers in reversed(self.journals.evaluable().items()):
            if self._tried.get(k) != covers:
                self._tried[k] = covers
                self._gather(k, covers)
                return True
        return False

    def gather_all(self) -> None:
        """Bring the figures and model.pt up to date: the newest first, in case time runs out."""
        self.gather_newest()
        saved = self._save_model()
        while self.gather_newest():
            pass
        if saved != self.folder.gathered.rounds()[-1:]:
            self._save_model()
        self.prune()

    def prune(self) -> None:
        """Delete the snapshots of cached rounds, except for the newest few."""
        if (keep := self.plan.settings["keep_snapshots"]) == "all":
            return
        done = set(self.folder.gathered.rounds()[: -int(keep)])
        for snapshots in (self.folder.home(n).snapshots for n in self.plan.honest):
            for k in done.intersection(snapshots.rounds()):
                snapshots.at(k).unlink(missing_ok=True)

    @cached_property
    def _evaluator(self) -> Evaluator:
        return Evaluator(self.plan, run_samples(self.folder, self.plan, self._data_dir))

    def _gather(self, k: int, covers: dict[int, int]) -> None:
        if (before := cached(self.folder, k)) and before.covers == covers:
            return
        models = self._snapshots(k, list(covers))
        # Read again: another reader may have cached this round, and pruned it, in the meantime.
        if not models or ((before := cached(self.folder, k)) and not before.covers.keys() <= models.keys()):
            return
        covers = {n: covers[n] for n in models}
        if not (before and before.covers == covers):
            write_record(self.folder.gathered.at(k), self._evaluator.evaluate(k, covers, models))

    def _snapshots(self, k: int, agents: list[int]) -> dict[int, Tensor]:
        files = {n: read_arrays(self.folder.home(n).snapshots.at(k)) for n in agents}
        return {n: torch.from_numpy(content[0]["model"]) for n, content in files.items() if content}

    def _save_model(self) -> list[int]:
        newest = self.folder.gathered.rounds()[-1:]
        if not newest or not (last := cached(self.folder, newest[0])):
            return []
        models = self._snapshots(last.round, list(last.covers))
        if len(models) == len(last.covers):
            flat = FlatModel(self.plan.model, self.plan.data.task, self.plan.seed)
            flat.vector.copy_(average(list(models.values())))
            content = io.BytesIO()
            torch.save({key: value.clone() for key, value in flat.module.state_dict().items()}, content)
            with replacing(self.folder.model) as file:
                file.write(content.getbuffer())
        return newest


def gather(path: Path, data_dir: Path | None = None) -> None:
    with numerics(1):
        Gatherer(RunFolder(path), data_dir).gather_all()


def follow(path: Path) -> None:
    """Gather until this process is ended, yielding the processor to the agents."""
    os.nice(10)
    gatherer = Gatherer(RunFolder(path))
    write_text(gatherer.folder.gather_pid, f"{os.getpid()}\n")
    with numerics(1):
        while True:
            if gatherer.gather_newest():
                gatherer.prune()
            else:
                time.sleep(POLL_SECONDS)
