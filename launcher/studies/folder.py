"""A study's folder: which study owns it, the one command that may write there, and the tables that it replaces."""

from __future__ import annotations

import hashlib
import json
import re
import shutil
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import ClassVar

from byzmesh.core import BadInput, quoted
from byzmesh.core.files import read_record, write_record
from byzmesh.core.locks import holding, lease_file
from byzmesh.core.plugins import store
from byzmesh.runlog.records import RunFolder
from launcher.api.staging import is_occupied, unstage_if_idle, writing_out
from launcher.config.experiment import INVOCATION, Experiment
from launcher.studies.migrations import upgraded_marker

REPLACED = "replaced"
_TABLES = (".csv", ".tex", ".md")
_OUTPUTS = (*_TABLES, ".pdf", ".png", ".html", ".json")


@dataclass(frozen=True)
class StudyMarker:
    """study.json: which study a folder belongs to."""

    FORMAT: ClassVar[int] = 2

    command: str
    source: str = ""
    released: bool = False
    """Version 0.1.0 or 0.2.0 began it, so all its cells have the defaults of those."""
    contents: list[str] = field(default_factory=list)
    """For a study that has no file to go by: an `entry` for each thing that its tables are about."""

    def admits(self, other: StudyMarker) -> bool:
        """Whether `other` may use this folder: it is the same command, though its sweep file may have moved."""
        return self.command == other.command and (self.source == other.source or not Path(self.source).exists())


def entry(experiment: Experiment) -> str:
    """The same for the same settings, even after their files and objects were edited or moved."""
    settings = experiment.model_dump(mode="json", exclude_defaults=True, exclude={*INVOCATION, "data_dir"})
    text = re.sub(r'[^"+=]*/', "", store.undated(json.dumps(settings, sort_keys=True)))
    return hashlib.sha256(text.encode()).hexdigest()[:12]


def new_aside(parent: Path) -> Path:
    """A new path for what is replaced now. Such paths sort by their time."""
    seconds, nanoseconds = divmod(time.time_ns(), 10**9)
    return parent / f"{time.strftime('%Y%m%d-%H%M%S', time.localtime(seconds))}-{nanoseconds:09}"


class StudyFolder:
    """Raises `BadInput` for a folder that is not free for this study."""

    def __init__(self, path: Path, marker: StudyMarker) -> None:
        self.path = path
        self.cells = path / "cells"
        self._file = path / "study.json"
        owner = self._owner(marker)
        self.marker = replace(marker, released=True) if owner and owner.released else marker

    @contextmanager
    def claimed(self) -> Iterator[None]:
        """Be the only writer. If the tables come out different, the earlier outputs stay in `earlier/`."""
        with writing_out("create", self.cells):
            self.cells.mkdir(parents=True, exist_ok=True)
        with holding(self.cells, f"The study in {self.path} is still going. Wait for it, or stop it first."):
            owner = self._owner(self.marker)  # another may have come and gone since the first look
            before = self._tables()
            aside = new_aside(self.path / "earlier")
            with writing_out("write to", self.path):
                if owner is None:  # its contents count once it has tables
                    write_record(self._file, replace(self.marker, contents=[]))
                if before:
                    aside.mkdir(parents=True, exist_ok=True)
                    for path in self._files(_OUTPUTS):
                        shutil.copy2(path, aside)
            self._unstage_cells()
            try:
                yield
            finally:
                self._unstage_cells()
                with suppress(OSError):  # a full or deleted folder has its own error
                    self._close(before, aside, has_moved=bool(owner and owner.source != self.marker.source))

    def _unstage_cells(self) -> None:
        """A cell that was killed has left its samples, and may never run again. One that goes on stages them anew."""
        for agents in (*self.cells.glob("*/agents"), *self.cells.glob(f"{REPLACED}/*/*/agents")):
            unstage_if_idle(RunFolder(agents.parent))

    def _close(self, before: set[tuple[str, bytes]], aside: Path, has_moved: bool) -> None:
        after = self._tables()
        if after != before or has_moved:
            write_record(self._file, self.marker)
        if before and before <= after:
            shutil.rmtree(aside)
            aside.parent.rmdir()  # which fails while it holds others

    def _tables(self) -> set[tuple[str, bytes]]:
        return {(path.name, hashlib.sha256(path.read_bytes()).digest()) for path in self._files(_TABLES)}

    def _files(self, suffixes: tuple[str, ...]) -> list[Path]:
        return [path for path in self.path.iterdir() if path.suffix in suffixes and path.is_file()]

    def _owner(self, marker: StudyMarker) -> StudyMarker | None:
        if self._is_free():
            return None
        if not self._file.is_file():
            raise BadInput(f"{self.path} holds something other than a study. Choose another --out.")
        owner = read_record(self._file, StudyMarker, upgraded_marker)
        command = f"launch {owner.command} {owner.source and quoted(owner.source)}".strip()
        if not owner.admits(marker):
            raise BadInput(f"{self.path} holds the results of `{command}`. Choose another --out.")
        if not set(owner.contents) <= set(marker.contents):
            raise BadInput(
                f"{self.path} holds the results of `{command}` with settings that this one lacks, and its tables "
                "would lose them. Include those, or choose another --out."
            )
        return owner

    def _is_free(self) -> bool:
        """A study that is just claiming it, or was killed at that, has made no more than these."""
        if not self.path.is_dir():
            return not is_occupied(self.path)
        others = set(self.path.iterdir()) - {self.cells, lease_file(self.cells)}
        return not is_occupied(self.cells) and all(path.match(".study.json.*.partial") for path in others)
