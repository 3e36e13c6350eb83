"""A process's own record: one JSON object per line, only ever appended to."""

import json
import os
import time
from collections.abc import Mapping
from contextlib import ExitStack, closing
from typing import Any

from byzmesh.core.files import FORMAT
from byzmesh.core.locks import holding
from byzmesh.runlog.records import Journals, RecordDir
from byzmesh.runlog.records.journals import JournalFile

Facts = Mapping[str, Any]


class Journal:
    """Open while its agents live. Its lock tells readers so, and keeps a second copy from starting."""

    def __init__(self, record_dir: RecordDir, wait: float | None = 2.0) -> None:
        """With no `wait` it takes no lock: for closing the journal of an agent that has gone stale."""
        self.record_dir, path = record_dir, record_dir.journal
        with ExitStack() as held:
            self._file = held.enter_context(path.open("a+b", buffering=0))
            if wait is not None:
                refusal = f"The agent in {path.parent} is already running. Stop it first."
                held.enter_context(holding(path, refusal, wait))
            self._held = held.pop_all()
        size = os.fstat(self._file.fileno()).st_size
        self._torn = size > 0 and os.pread(self._file.fileno(), 1, size - 1) != b"\n"

    def write(self, event: str, agents: Mapping[int, Facts], **common: Any) -> None:
        """Append one line, with each of these agents' own facts and those that they have in common."""
        record = {"format": FORMAT, "event": event, "time": time.time(), **common}
        if self.record_dir.is_shared:
            record["agents"] = agents
        else:
            (own,) = agents.values()
            record |= own
        line = json.dumps(record).encode() + b"\n"
        if self._torn:
            line = b"\n" + line
        self._torn = True
        while line:  # a full disk takes part of a line before it complains
            line = line[self._file.write(line) :]
        self._torn = False

    def close(self) -> None:
        """Let go of the file, and of the lock."""
        self._held.close()


def write_for(
    journals: Journals, event: str, agents: Mapping[int, Facts], wait: float | None = 2.0, unless_ended: bool = False
) -> None:
    """Tell of agents that cannot do so themselves, each in the latest journal that told of it."""
    by_file: dict[JournalFile, list[int]] = {}
    for n in agents:
        by_file.setdefault(journals.statuses[n].journal, []).append(n)
    for file, ids in by_file.items():
        file.path.parent.mkdir(exist_ok=True)
        with closing(Journal(file.record_dir, wait)) as journal:
            file.refresh()
            if told := {n: agents[n] for n in ids if not (unless_ended and journals.statuses[n].end)}:
                journal.write(event, told)
