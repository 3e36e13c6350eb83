"""An agent's own record: one JSON object per line, only ever appended to."""

import json
import os
import time
from contextlib import ExitStack, closing
from pathlib import Path
from typing import Any

from byzmesh.core.files import FORMAT
from byzmesh.core.locks import holding


class Journal:
    """Open while the agent lives. Its lock tells readers so, and keeps a second copy from starting."""

    def __init__(self, path: Path, wait: float | None = 2.0) -> None:
        """With no `wait` it takes no lock: for closing the journal of an agent that has gone stale."""
        with ExitStack() as held:
            self._file = held.enter_context(path.open("a+b", buffering=0))
            if wait is not None:
                refusal = f"The agent in {path.parent} is already running. Stop it first."
                held.enter_context(holding(path, refusal, wait))
            self._held = held.pop_all()
        size = os.fstat(self._file.fileno()).st_size
        self._torn = size > 0 and os.pread(self._file.fileno(), 1, size - 1) != b"\n"

    def write(self, event: str, **facts: Any) -> None:
        """Append one line."""
        record = {"format": FORMAT, "event": event, "time": time.time(), **facts}
        line = ("\n" * self._torn + json.dumps(record) + "\n").encode()
        self._torn = True
        while line:  # a full disk takes part of a line before it complains
            line = line[self._file.write(line) :]
        self._torn = False

    def close(self) -> None:
        """Let go of the file, and of the lock."""
        self._held.close()


class SharedJournal(Journal):
    """Of an agent that lives in another's process. It is open only for each line, and names the lock's `holder`."""

    def __init__(self, path: Path, holder: int) -> None:
        self._path, self._holder = path, holder
        path.touch()

    def write(self, event: str, **facts: Any) -> None:
        """Append one line."""
        with closing(Journal(self._path, wait=None)) as journal:
            journal.write(event, **facts, **({"holder": self._holder} if event == "start" else {}))

    def close(self) -> None:
        """Nothing is open."""
