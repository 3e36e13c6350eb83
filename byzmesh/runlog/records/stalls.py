"""When to stop waiting for agents that have not closed their journals."""

from pathlib import Path

from byzmesh.core.stopwatch import Stopwatch
from byzmesh.runlog.records.journals import Journals

STALE_SECONDS = 10.0


class StallDetector:
    """Agents touch their journals while they live, and write to them only as they complete rounds."""

    def __init__(self, journals: Journals) -> None:
        self._journals = journals
        self._stopwatch = Stopwatch(longest_tick=1.0)
        self._touched, self._grown = _Change(), _Change()

    def overdue(self, open_agents: list[int]) -> bool:
        """Whether all of these agents have stopped for good. Call it every second or so."""
        now, settings = self._stopwatch.tick(), self._journals.plan.settings
        files = list(dict.fromkeys(self._journals.statuses[n].journal for n in open_agents))
        untouched = self._touched.since([_modified(file.path) for file in files], now)
        unwritten = self._grown.since([file.offset for file in files], now)
        if not (finished := self._journals.finished()):
            return untouched > max(STALE_SECONDS, settings.start_timeout)
        # Others have finished, so these are stragglers: stopped, or alive and stuck.
        longest_wait = max(float(status.end.get("patience", 0)) for status in finished)
        stale = max(STALE_SECONDS, 2 * (settings.round_timeout or 0))
        if settings.script:  # its scripts end at different times, so this one need not be late
            return untouched > max(stale, settings.start_timeout)
        return untouched > stale or unwritten > stale + 2 * longest_wait


class _Change:
    value: object = None
    at = 0.0

    def since(self, value: object, now: float) -> float:
        if value != self.value:
            self.value, self.at = value, now
        return now - self.at


def _modified(path: Path) -> int:
    try:
        return path.stat().st_mtime_ns
    except FileNotFoundError:
        return 0
