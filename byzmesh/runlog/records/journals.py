"""Every agent's status, from its journal. Each refresh reads only what is new."""

import json
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, NamedTuple

from byzmesh.core.files import check_format
from byzmesh.core.locks import is_locked
from byzmesh.runlog.records.folder import RunFolder
from byzmesh.runlog.records.plan import Plan


@dataclass
class AgentStatus:
    """One agent's journal so far."""

    path: Path
    offset: int = 0
    pid: int | None = None
    holder: int | None = None
    """The agent whose journal's lock stands for this one's, because they share a process."""
    run: str = ""
    """The id of the launch that it last took part in. Each resume has a new one."""
    ready: bool = False
    """It got through the handshake."""
    round: int = 0
    point: int = 0
    """How far it has got, as snapshots are numbered: its round, or under `--duration` its place in the timetable."""
    snapshots: dict[int, int] = field(default_factory=dict)
    """The checksum of each point's snapshot."""
    away: set[int] = field(default_factory=set)
    """The points at which churn kept it out."""
    marks: dict[int, "Mark"] = field(default_factory=dict)
    """How it stood at each of all these points."""
    timed: bool = False
    """Its points are those of a timetable."""
    starts: int = 0
    rejoined: bool = False
    """It was started again within its latest launch."""
    launches: dict[str, float] = field(default_factory=dict)
    """By launch that led here, the first one and each resume: the time of day at which the agent was first ready."""
    changes: int = 0
    """How often `snapshots` has changed."""
    counters: dict[str, Any] = field(default_factory=dict)
    logged: dict[int, dict[str, float]] = field(default_factory=dict)
    """By evaluated round: the means of what its components logged since the one before."""
    non_finite: dict[str, tuple[int, float]] = field(default_factory=dict)
    """As in its `Logbook`."""
    ms_per_round: float | None = None
    end: dict[str, Any] = field(default_factory=dict)

    def refresh(self) -> None:
        """Apply the whole lines that the journal has gained since the last call."""
        try:
            if self.path.stat().st_size == self.offset:
                return
            with self.path.open("rb") as file:
                file.seek(self.offset)
                news = file.read()
        except FileNotFoundError:
            return
        news = news[: news.rfind(b"\n") + 1]
        self.offset += len(news)
        for record in parse(news):
            check_format(record.get("format"), self.path)
            self._apply(record)

    def state(self) -> str:
        """The status that the agent ended with, or else `running`, `pending` (not started) or `died`."""
        if self.is_alive():
            return "running"
        self.refresh()  # it may have ended between the last read and the look at its lock
        return str(self.end.get("status", "pending" if self.pid is None else "died"))

    def is_alive(self) -> bool:
        """Whether its journal is open, in a process that still exists."""
        held = self.path if self.holder is None else self.path.parents[1] / str(self.holder) / self.path.name
        return not self.end and is_locked(held)

    def _apply(self, record: dict[str, Any]) -> None:
        event = record["event"]
        self.round = record.get("round", self.round)
        self.point = record.get("point", self.point if self.timed else self.round)
        if "tally" in record:
            self.counters, self.non_finite = record["tally"], record.get("non_finite", {})
        if "logged" in record:
            self.logged[self.point] = record["logged"]
        self.ms_per_round = record.get("ms_per_round") or self.ms_per_round
        if event in ("start", "rewind"):
            self.pid, self.ready, self.end = record.get("pid"), False, {}
            self.holder = record.get("holder")
            self.rejoined = self.run == record.get("run")
            self.run, self.starts = record.get("run", ""), self.starts + (event == "start")
        if event == "rewind":
            self.snapshots = {k: crc for k, crc in self.snapshots.items() if k <= self.point}
            self.logged = {k: means for k, means in self.logged.items() if k <= self.point}
            self.marks = {k: mark for k, mark in self.marks.items() if k <= self.point}
            self.away &= self.marks.keys()
            self.launches = self.marks[max(self.marks)].launches if self.marks else {}
            self.changes += 1
        elif event == "ready":
            self.ready, self.launches = True, {self.run: record["time"]} | self.launches
        elif event == "end":
            self.end = record
        elif "snapshot" in record or "away" in record:
            if "away" in record:
                self.away.add(self.point)
            else:
                self.snapshots[self.point] = record["snapshot"]
            if self.ready or self.point not in self.marks:  # a resumed agent writes its first snapshot once more
                sent, seconds = self.counters.get("bytes_sent", 0), self.counters.get("seconds")
                self.marks[self.point] = Mark(self.round, sent, seconds, self.starts - 1, self.launches)
            self.changes += 1


class Mark(NamedTuple):
    """An agent at a point."""

    round: int
    bytes_sent: int
    seconds: float | None
    start: int
    """Which of its starts got there, counted from 0."""
    launches: dict[str, float]


class Journals:
    """The status of each agent that takes part in a run. `honest` has the honest ones alone."""

    def __init__(self, folder: RunFolder, plan: Plan) -> None:
        self.plan = plan
        self.statuses = {n: AgentStatus(folder.agent_dir(n).journal, timed=bool(plan.timetable)) for n in plan.present}
        self.honest = {n: self.statuses[n] for n in plan.honest}
        self._changes, self._rounds = 0, dict[int, dict[int, int]]()
        self.refresh()

    def refresh(self) -> None:
        """Read what is new in every journal."""
        for status in self.statuses.values():
            status.refresh()

    def finished(self) -> list[AgentStatus]:
        """The honest agents that ran to the last round."""
        return [status for status in self.honest.values() if status.end.get("status") == "finished"]

    def is_final(self, k: int) -> bool:
        """False while an agent may still add a snapshot of round k: it is behind, or its folder is yet to be copied."""
        if not self.plan.policy.bounds_drift:  # a resume may take one agent back before round k, and not the others
            margin = 2 if self.plan.timetable else self.plan.settings.checkpoint_every
            return all(s.end.get("status") == "finished" or s.point >= k + margin for s in self.honest.values())
        return all(status.end or status.point > k or k in status.marks for status in self.honest.values())

    def bytes_sent(self, k: int) -> int:
        """By all honest agents up to the evaluated round k. One that lacks that round counts as it last was before."""
        totals = 0
        for status in self.honest.values():
            last = k if k in status.marks else max((j for j in status.marks if j < k), default=None)
            totals += 0 if last is None else status.marks[last].bytes_sent
        return totals

    def marks(self, k: int) -> dict[int, Mark]:
        """Of the honest agents that were present at point k."""
        return {n: status.marks[k] for n, status in self.honest.items() if k in status.snapshots}

    def expected(self, k: int) -> list[int]:
        """The honest agents that churn did not keep away at point k."""
        if self.plan.timetable:
            return [n for n, status in self.honest.items() if k not in status.away]
        away = self.plan.away_in(max(0, k - 1))
        return [n for n in self.honest if n not in away]

    def round(self, k: int) -> int:
        """The round that the slowest of those present had reached at point k."""
        return min((mark.round for mark in self.marks(k).values()), default=0) if self.plan.timetable else k

    def seconds(self, k: int) -> float | None:
        """From the start of round 0 until point k, for the slowest, even if that is away. None if no time was kept.

        In lock-step an agent starts once its own neighbours are there. Its wait for those further off is start-up.
        """
        if timetable := self.plan.timetable:
            return timetable.seconds(k)
        marks, times = [status.marks[k] for status in self.honest.values() if k in status.marks], []
        counts = self.plan.policy.lock_step and not self.plan.simulated
        launches = {run for mark in marks for run in mark.launches if counts}
        latest = {run: max(mark.launches.get(run, 0.0) for mark in marks) for run in launches}
        for mark in marks:
            if mark.seconds is None:
                return None
            times.append(mark.seconds - sum(latest.get(run, ready) - ready for run, ready in mark.launches.items()))
        return round(max(0.0, *times), 6) if times else None

    def front(self) -> int:
        """The latest round that any honest agent has reached."""
        return max(status.round for status in self.honest.values())

    def evaluable(self) -> dict[int, dict[int, int]]:
        """By round, the honest agents with a snapshot of it, and each one's checksum.

        A round that some lack counts only once the others have clearly gone on without them.
        """
        if (changes := sum(status.changes for status in self.honest.values())) != self._changes:
            self._changes, self._rounds = changes, {}
            for n, status in self.honest.items():
                for k, crc in status.snapshots.items():
                    self._rounds.setdefault(k, {})[n] = crc
        settled, statuses = self._settled(), self.honest.values()
        return {
            k: crcs
            for k, crcs in sorted(self._rounds.items())
            if k <= settled or len(crcs) + sum(k in status.away for status in statuses) == len(statuses)
        }

    def _settled(self) -> int:
        plan, statuses = self.plan, self.honest.values()
        lag = 1 if plan.timetable else plan.policy.drift(plan.max_drift)
        settled = plan.last_point if self.finished() else max(status.point for status in statuses) - lag - 1
        if plan.policy.lock_step and not plan.timetable:
            return settled
        # Here a live agent may lie any distance behind.
        return min([settled, *(each.point for each in statuses if each.is_alive())])


def parse(lines: bytes) -> list[dict[str, Any]]:
    """The records in a stretch of journal, passing over torn lines."""
    records = []
    for line in lines.splitlines():
        try:
            record = json.loads(line)
        except ValueError:
            continue
        if isinstance(record, dict) and "event" in record:
            records.append(record)
    return records
