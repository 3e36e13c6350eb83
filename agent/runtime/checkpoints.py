"""All that an agent needs to go on from a round. Random streams are keyed by round, so they need nothing."""

import os
import threading
from collections.abc import Collection, Mapping
from contextlib import suppress
from typing import Any

from agent.config import AgentConfig
from byzmesh.core import flattened, rebuilt
from byzmesh.core.migrations import upgraded_checkpoint
from byzmesh.runlog.records import AgentSeries, Entry, RunFolder

FORMAT = 2
SYNC_SECONDS = 600
_SYNCING = threading.Semaphore(64)
"""Thousands of agents may share a process, and a cluster limits its threads."""


class Saver:
    """Keeps enough older rounds that all agents hold a common one.

    Waiting for the disk would hold every neighbour up, so a thread does that. Nothing old goes until it is done.
    """

    def __init__(self, series: AgentSeries, config: AgentConfig) -> None:
        self._series = series
        # Beyond the drift: the newest, one that others may just be writing, and one in case that is torn.
        self._keep = config.network.policy.drift(config.network.max_drift) // max(1, config.checkpoint_every) + 3
        self._synced = threading.Event()
        self._synced.set()
        self._held: set[int] | None = None

    def save(self, k: int, entries: Mapping[int, Entry]) -> None:
        """Write these agents' states after k rounds."""
        self.settle()
        if self._held is None:
            self._held = set(self._series.rounds())
        self._series.write(k, entries, FORMAT)
        self._held.add(k)
        self._synced.clear()
        _SYNCING.acquire(timeout=SYNC_SECONDS)
        # Not an executor's thread: Python's exit would wait for that, however slow the disk.
        threading.Thread(target=self._sync, args=(k, self._held), daemon=True).start()

    def settle(self) -> None:
        """Wait until the latest checkpoint is on the disk."""
        self._synced.wait(SYNC_SECONDS)

    def _sync(self, k: int, held: set[int]) -> None:
        with suppress(OSError):  # if it did not reach the disk, its checksum will tell
            with self._series.at(k).open("rb", buffering=0) as file:
                os.fsync(file.fileno())
            for old in sorted(held)[: -self._keep]:
                self._series.at(old).unlink(missing_ok=True)
                held.discard(old)
        self._synced.set()
        _SYNCING.release()


def entry_of(state: dict[str, Any]) -> Entry:
    """An agent's state as a checkpoint holds it. Raises `PluginFailed` for what would not come back as it is."""
    notes, arrays = flattened(state)
    return Entry(arrays, notes)


def state_of(entry: Entry, device: Any) -> dict[str, Any]:
    """The other way round, with the tensors on this device."""
    arrays, notes = entry
    if "dict" in notes:
        return dict(rebuilt(notes, arrays, device))
    return upgraded_checkpoint(notes | {key: rebuilt({"tensor": key}, arrays, device) for key in arrays})


def stored(folder: RunFolder, k: int, agents: Collection[int]) -> dict[int, Entry]:
    """These agents' sound checkpoints of round k, whichever process wrote them. Round 0 has none."""
    return folder.read_entries(lambda record_dir: record_dir.checkpoints, k, agents, FORMAT) if k else {}
