"""One run of a study: what identifies it, and what is kept of it."""

from __future__ import annotations

import hashlib
import json
import time
from contextlib import suppress
from dataclasses import dataclass, field
from functools import cached_property, lru_cache, partial
from pathlib import Path
from typing import Any, ClassVar

from byzmesh.core import BadInput
from byzmesh.core.files import read_record
from byzmesh.core.provenance import Provenance
from byzmesh.core.settings import RunSettings
from byzmesh.runlog.results.stats import Row
from launcher.config.experiment import INVOCATION, Experiment, ReleasedExperiment
from launcher.config.files import FORMAT
from launcher.config.inputs import data_files, plugins_of
from launcher.studies.migrations import upgraded_outcome

Reading = dict[str, str]
"""A digest for each part of what was read, by the part's name in a message."""
SETTLED_SECONDS = 2
"""A file that is younger may change again without a new time stamp."""


@dataclass(frozen=True)
class Swap:
    """For a twin run: the sample at this place in this agent's shard becomes another of the training set."""

    agent: int
    place: int
    sample: int


@dataclass(frozen=True)
class Cell:
    """One run of a study, in a form that can be stored or sent to another process."""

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
        if (experiment.duration or experiment.script) and "rounds" in experiment.model_fields_set:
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
    has_server: bool = False
    """What that sent is not among its bytes."""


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
