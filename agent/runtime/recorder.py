"""What agents record as they go, and when."""

import os
import time
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from typing import Any, Protocol

from torch import Tensor

from agent.config import AgentConfig
from agent.runtime import checkpoints
from agent.runtime.due import Calendar
from agent.runtime.journal import Facts
from agent.runtime.records import Records
from byzmesh.core import Logbook
from byzmesh.core.files import Arrays, adapter, checksum
from byzmesh.core.timing import ENDLESS, RunClock
from byzmesh.runlog.records import Counters, Entry
from byzmesh.runlog.records.counters import OPTIONAL

PROGRESS_SECONDS = 1.0
PROGRESS_SHARE = 0.01
"""Of the time, at most so much goes into lines of progress, however many agents they tell of."""
WARM_UP_ROUNDS = 20
Models = dict[int, dict[str, Tensor] | None]
"""By honest agent: what its snapshot holds, or None if it is away. A server's is empty, unless it listens."""
Watcher = Callable[[int, dict[int, Arrays]], object]
"""Is shown a point's snapshots, whose memory is the agents' own."""


class Agents(Protocol):
    """What a recorder asks of those that it records."""

    def models(self, rounds: int) -> Models:
        """As they are now, standing for the time after so many rounds."""

    def states(self) -> Iterator[tuple[int, dict[str, Any]]]:
        """Each agent's id, with what its checkpoint holds."""

    def settle(self) -> None:
        """Bring the counters up to date."""


class Recorder:
    """Records agents that go through their rounds together.

    With a timetable, snapshots are taken by the clock. It then keeps a copy of the models, since a point falls inside
    a later round.
    """

    def __init__(self, configs: Sequence[AgentConfig], records: Records, calendar: Calendar, first_round: int) -> None:
        self._config = config = configs[0]
        self.records, self._calendar, self._timetable = records, calendar, config.timetable
        self.round, self._exchanges = first_round, len(config.profile.exchanges)
        self.counters = {each.id: Counters(seconds=0.0) for each in configs}
        self.logs = {each.id: Logbook() for each in configs}
        self.current: int | None = None
        """The agent whose turn it is, and so the one to blame for an error."""
        self.watcher: Watcher | None = None
        self._honest = [each.id for each in configs if each.attacker is None]
        self._restored: set[int] = set()
        self._agents: Agents | None = None
        self._clock: RunClock | None = None
        self._point = -1
        """That of the latest snapshot."""
        self._held: Models = {}
        self._has_passed_a_point = False
        self._next_line = 0.0
        self._next_round = self._done = 0
        self._warm_up = min(WARM_UP_ROUNDS, (config.rounds - config.first_round) // 2)
        self._steady_from = self._latest = time.perf_counter()
        records.line("start", self._nothing(), run=config.run, pid=os.getpid(), round=config.first_round)

    def restore(self, n: int, state: dict[str, Any]) -> None:
        """Take an agent's counters and its log out of its checkpoint."""
        self.counters[n] = adapter(Counters).validate_python(state.pop("tally"))
        vars(self.logs[n]).update(state.pop("log", {}))
        self._restored.add(n)

    def watch(self, agents: Agents, is_asynchronous: bool = False) -> None:
        """The agents are ready, and may have a snapshot due already."""
        self._agents, self._is_asynchronous = agents, is_asynchronous
        self._snapshot(self._calendar.points(self.round))
        if self._timetable and self.round == 0:
            self._save(0, self._held)

    @property
    def stored_seconds(self) -> float:
        """The time at which the checkpoints were taken. Of agents that were on several workers, it is the earliest."""
        return min((self.counters[n].seconds or 0.0 for n in self._restored), default=0.0)

    def begin(self, clock: RunClock, sides: Sequence[list[int]], seconds: float) -> None:
        """The handshake is over, and the clock goes on from these seconds."""
        self._clock = clock
        clock.set(seconds)
        self.records.begin(self.round * self._exchanges, sides)
        self._steady_from = self._latest = time.perf_counter()
        # An attacker may go on without a checkpoint, and a replay must then do so too.
        afresh = {n: {"afresh": True} for n in self.counters if self.round and n not in self._restored}
        lost = {n: {"lost": each.ledger.lost} for n, each in self.counters.items() if each.ledger and each.ledger.lost}
        self.records.line("ready", self._nothing() | afresh | lost, round=self.round, seconds=round(clock.now(), 6))
        if self._timetable:  # the points before now are taken, or these agents missed them
            self._point = self._timetable.passed(seconds)

    def note_time(self) -> None:
        """Save the points of the timetable that have passed. What the agents count from here on belongs after those."""
        if self._timetable:
            assert self._clock
            self._save_held(self._timetable.passed(self._clock.now()))

    def record(self, k: int, away: Iterable[int]) -> None:
        """Round k is complete. One that ends after the run's time does not count."""
        if not self._is_in_time():
            return
        self.round, self._latest = k + 1, time.perf_counter()
        self._done += 1
        for n in away:
            self.counters[n].away += 1
        if self._done == self._warm_up:
            self._steady_from = self._latest
        if self.round >= self._next_round or self._latest >= self._next_line:
            self._attend()
        self._after_round()

    def jump(self, k: int) -> None:
        """Round k comes next. Outside lock-step that is no fault, and the model stands for all the rounds between."""
        if not self._is_in_time():
            return
        self.records.go_to(k * self._exchanges)
        if k == ENDLESS:  # there are no checkpoints to make up for at the end of such a run
            self.round = k
        while self._is_asynchronous and self.round < k:
            self.skip_to(min(k, self._calendar.following(self.round)))
            self._latest = time.perf_counter()
            self._attend()
        self.skip_to(k)
        self._snapshot(self._calendar.points_in_jump(k))
        self._after_round()

    def skip_to(self, k: int) -> None:
        """Round k comes next, and nothing is written for those between."""
        if self._honest or not self._is_asynchronous:  # other attackers have no rounds of their own
            for counters in self.counters.values():
                counters.skipped += k - self.round
        self.round = k

    def discount(self, seconds: float) -> None:
        """Leave time that was not spent on training out of the time per round, and off the clock."""
        self._steady_from += seconds
        self._latest += seconds
        if self._clock:
            self._clock.discount(seconds)

    def tell(self, event: str, facts: Facts, point: int | None = None, model: Arrays | None = None) -> None:
        """For one agent that decides by itself what is recorded: a line, and with a `model` its snapshot."""
        n, common = self._config.id, {} if point is None else {"point": point}
        facts = dict(facts)
        if point is not None and (means := self.logs[n].take_means()):
            facts["logged"] = means
        self._settle()
        facts |= {"bytes_sent": self.counters[n].bytes_sent, "seconds": self.counters[n].seconds}
        if point is None or model is None:  # without all the counters, since a script may log in every step
            self.records.line(event, {n: facts}, round=self.round, **common)
        else:
            self.records.snapshot(point, {n: model})
            self._write(event, {n: facts | {"snapshot": checksum(model)}}, **common)

    def finish(self, **facts: Any) -> None:
        """Write the journal's last line. The last model stands for all points of a timetable that are left."""
        if self._timetable:
            self._save_held(self._timetable.last)
        self.records.close(is_finished=True)
        self._write("end", self._nothing(), status="finished", **facts)

    def abandon(self, endings: Mapping[int, Facts]) -> None:
        """Write the last line for agents that end early, with each one's status."""
        try:
            self.records.close(is_finished=False)
        finally:
            self._write("end", endings)

    def _is_in_time(self) -> bool:
        self.note_time()
        return self._timetable is None or self._point < self._timetable.last

    def _attend(self) -> None:
        self._next_round = self._calendar.following(self.round)
        if not self._timetable:
            self._snapshot(self._calendar.points(self.round))
        if self._calendar.has_checkpoint(self.round):
            self._checkpoint()
        elif self._done == 1 and self._config.checkpoint_every:
            self._entries()  # say now what no checkpoint could hold, and not after hours
        if self._latest >= self._next_line:
            self._write("progress", self._nothing())

    def _after_round(self) -> None:
        """Where agents differ in their rounds, they go on from equal times after a stop."""
        if not self._timetable:
            return
        self._snapshot([])
        if self._has_passed_a_point and self._config.checkpoint_every and self._is_asynchronous:
            self._checkpoint()
        self._has_passed_a_point = False

    def _snapshot(self, points: Sequence[int]) -> None:
        """Save the models for these points, or under a timetable hold them for those that pass in the next round."""
        assert self._agents
        if self._timetable:
            models = self._agents.models(self.round)
            self._held = {n: own and {name: each.clone() for name, each in own.items()} for n, own in models.items()}
        for point in points:
            self._save(point, self._agents.models(self.round))

    def _save_held(self, last: int) -> None:
        for point in range(self._point + 1, last + 1):
            self._save(point, self._held)
            self._has_passed_a_point = True

    def _save(self, point: int, models: Models) -> None:
        """Save the models, and what was logged since the point before."""
        self._point = point
        snapshots = {n: {name: each.cpu().numpy() for name, each in own.items()} for n, own in models.items() if own}
        if snapshots:
            self.records.snapshot(point, snapshots)
        news: dict[int, dict[str, Any]] = {n: {} for n in self.logs}
        for n, own in news.items():
            if means := self.logs[n].take_means():
                own["logged"] = means
            if n in snapshots:
                own["snapshot"] = checksum(snapshots[n])
            elif n in models:
                own["away" if models[n] is None else "served"] = True
        if any(news.values()):
            self._write("progress", news, **({"point": point} if self._timetable else {}))
        if self.watcher and snapshots:
            self.watcher(point, snapshots)

    def _checkpoint(self) -> None:
        self.records.checkpoint(self.round, self._entries())

    def _entries(self) -> dict[int, Entry]:
        assert self._agents
        self._settle()
        entries = {}
        for n, state in self._agents.states():
            if self.logs[n] != Logbook():
                state["log"] = vars(self.logs[n])
            entries[n] = checkpoints.entry_of(state | {"tally": self._counts(n)})
        return entries

    def _settle(self) -> None:
        if self._agents:
            self._agents.settle()
        if self._clock:
            seconds = round(self._clock.now(), 6)
            for counters in self.counters.values():
                if counters.seconds is not None:
                    counters.seconds = seconds

    def _counts(self, n: int) -> dict[str, Any]:
        counts = adapter(Counters).dump_python(self.counters[n], mode="json")
        return {key: value for key, value in counts.items() if value or key not in OPTIONAL}

    def _nothing(self) -> dict[int, Facts]:
        return {n: {} for n in self.counters}

    def _write(self, event: str, agents: Mapping[int, Facts], **common: Any) -> None:
        """A line with these agents' counters."""
        began = time.process_time()
        steady = self._done - self._warm_up
        milliseconds = 1000 * (self._latest - self._steady_from) / steady if steady > 0 else None
        self._settle()
        told = {n: {"tally": self._counts(n), **facts} for n, facts in agents.items()}
        for n, facts in told.items():
            if self.logs[n].non_finite:
                facts["non_finite"] = self.logs[n].non_finite
        self.records.line(event, told, round=self.round, ms_per_round=milliseconds, **common)
        if self._done or not self._honest:  # the first round always gets a line
            pause = max(
                PROGRESS_SECONDS * self._config.network.slowdown, (time.process_time() - began) / PROGRESS_SHARE
            )
            self._next_line = self._latest + pause
