"""What an agent leaves on disk as it goes: journal lines, its trace, snapshots and checkpoints."""

import os
import time
from collections.abc import Callable
from typing import Any

from torch import Tensor

from agent.runtime import checkpoints
from agent.runtime.config import AgentConfig
from agent.runtime.journal import Journal
from agent.transport.kinds import TRANSPORTS
from byzmesh.core import Array, Logbook, fingerprint, flattened
from byzmesh.core.files import adapter, write_arrays, write_text
from byzmesh.core.timing import RunClock
from byzmesh.runlog.records import AgentDir, Counters
from byzmesh.runlog.records.counters import OPTIONAL
from byzmesh.runlog.records.traces import Lags, TraceWriter

PROGRESS_SECONDS = 1.0
WARM_UP_ROUNDS = 20
Models = Callable[[], dict[str, Tensor]] | None
"""Gives what a snapshot holds, which is nothing for an attacker. None for an agent that is away."""
State = Callable[[], dict[str, Any]]


class Recorder:
    """Decides by the rounds when a line, a snapshot or a checkpoint is due, and writes it."""

    def __init__(self, config: AgentConfig, agent_dir: AgentDir, journal: Journal, start: int = 0) -> None:
        """`start` counts how often the agent has been started before."""
        self._config, self._agent_dir, self._journal, self._start = config, agent_dir, journal, start
        self.counters, self._saver = Counters(seconds=0.0), checkpoints.Saver(agent_dir.checkpoints, config)
        self.log, self.round = Logbook(), config.first_round
        self.point = -1
        """That of the latest snapshot."""
        self._clock: RunClock | None = None
        self._trace: TraceWriter | None = None
        self._next_line = 0.0
        self._next_round = self._done = 0
        self._warm_up = min(WARM_UP_ROUNDS, (config.rounds - config.first_round) // 2)
        self._steady_from = self._latest = time.perf_counter()
        write_text(agent_dir.pid, f"{os.getpid()}\n")
        journal.write("start", run=config.run, pid=os.getpid(), round=self.round)

    def restore(self, k: int, model: Tensor) -> dict[str, Any]:
        """The state saved after k rounds. Empty at round 0, and for an attacker that keeps none."""
        state = checkpoints.load(self._agent_dir.checkpoints, k, model.device) if k else None
        if state is None and k and self._config.attacker is None:
            raise OSError(f"{self._agent_dir.checkpoints.at(k)} is missing or torn")
        self.round = k
        if state:
            self.counters = adapter(Counters).validate_python(state.pop("tally"))
            vars(self.log).update(state.pop("log", {}))
        return state or {}

    def begin(self, clock: RunClock, seconds: float | None = None) -> None:
        """The handshake is over. The clock goes on from these seconds, or else from the checkpoint's."""
        config, self._clock = self._config, clock
        clock.set(seconds or self.counters.seconds or 0.0)
        # Where all agents die together, the rounds since their last line are of no use anyway.
        network, path = config.network, self._agent_dir.traces.at(self._start)
        together = TRANSPORTS[network.transport].in_process and network.policy.lock_step
        self._trace = TraceWriter(path, config.rounds, self.round, not together, together or network.on_workers)
        self._steady_from = self._latest = time.perf_counter()
        self._journal.write("ready", round=self.round, seconds=round(clock.now(), 6))

    def trace(self, k: int, lags: Lags | None, model: Array | None) -> None:
        """Note which messages round k used, before anything that was made of them is sent."""
        assert self._trace
        self._trace.step(k, 0 if model is None else fingerprint(model), lags)

    def snapshot(self, models: Models) -> None:
        """If this round is one to evaluate: save the model, and what was logged since the last such round."""
        if self._is_due(self._config.eval_every):
            self._save(self.round, models)

    def note_time(self) -> None:
        """Time has passed in the middle of a round. What the agent counts from here on belongs after it."""

    def record(self, k: int, models: Models, state: State) -> None:
        """Round k is complete."""
        self.round, self._latest = k + 1, time.perf_counter()
        self._done += 1
        self.counters.away += models is None
        if self._done == self._warm_up:
            self._steady_from = self._latest
        if self.round >= self._next_round or self._latest >= self._next_line:
            self._attend(models, state)

    def jump(self, k: int, shown: Callable[[int], Models], state: State) -> None:
        """Round k comes next. Outside lock-step that is no fault, and the model stands for all the rounds between."""
        if self._trace:
            self._trace.go_to(k)
        while not self._config.network.policy.lock_step and self.round < k:
            self.skip_to(min(k, self._following()))
            self._latest = time.perf_counter()
            self._attend(shown(self.round), state)
        self.skip_to(k)

    def skip_to(self, k: int) -> None:
        """Round k comes next, and nothing is written for those between."""
        if self._config.attacker is None or self._config.network.policy.lock_step:  # others have no rounds of their own
            self.counters.skipped += k - self.round
        self.round = k

    def discount(self, seconds: float) -> None:
        """Leave time that was not spent on training out of the time per round, and off the clock."""
        self._steady_from += seconds
        self._latest += seconds
        if self._clock:
            self._clock.discount(seconds)

    def end(self, status: str, **facts: Any) -> None:
        """Write the journal's last line."""
        if status == "finished":
            self._saver.settle()
        try:
            self._write("end", status=status, **facts)
        finally:
            if self._trace:
                self._trace.close()
            self._trace = None

    def _following(self) -> int:
        """The next round after which a snapshot or a checkpoint is due."""
        config = self._config
        periods = filter(None, (config.eval_every, config.checkpoint_every))
        return min([config.rounds, *(self.round + every - self.round % every for every in periods)])

    def _attend(self, models: Models, state: State) -> None:
        self._next_round = self._following()
        self.snapshot(models)
        if self._is_due(self._config.checkpoint_every):
            self._checkpoint(state())
        elif self._done == 1 and self._config.checkpoint_every:
            flattened(state())  # say now what no checkpoint could hold, and not after hours
        if self._latest >= self._next_line:
            self._write("progress")

    def _save(self, point: int, models: Models, /, **facts: Any) -> None:
        self.point, news = point, dict[str, Any]({"logged": means} if (means := self.log.take_means()) else {})
        if models is None:
            news["away"] = True
        elif tensors := models():
            news["snapshot"] = save_snapshot(self._agent_dir, point, tensors)
        if news:
            self._write("progress", **news, **facts)

    def _checkpoint(self, state: dict[str, Any], even_if_empty: bool = False) -> None:
        if (values := state | ({} if self.log == Logbook() else {"log": vars(self.log)})) or even_if_empty:
            if self._trace:
                self._trace.flush()
            self._saver.save(self.round, {**values, "tally": self._counts()})

    def _is_due(self, every: int) -> bool:
        return every > 0 and (self.round % every == 0 or self.round == self._config.rounds)

    def _counts(self) -> Any:
        if self._clock and self.counters.seconds is not None:
            self.counters.seconds = round(self._clock.now(), 6)
        counts = adapter(Counters).dump_python(self.counters, mode="json")
        return {key: value for key, value in counts.items() if value or key not in OPTIONAL}

    def _write(self, event: str, **facts: Any) -> None:
        if self._done or self._config.attacker:  # the first round always gets a line
            self._next_line = self._latest + PROGRESS_SECONDS * self._config.network.slowdown
        steady = self._done - self._warm_up
        milliseconds = 1000 * (self._latest - self._steady_from) / steady if steady > 0 else None
        facts |= {"non_finite": self.log.non_finite} if self.log.non_finite else {}
        if self._trace:
            self._trace.flush()
        self._journal.write(event, round=self.round, ms_per_round=milliseconds, tally=self._counts(), **facts)


def save_snapshot(agent_dir: AgentDir, point: int, models: dict[str, Tensor]) -> int:
    """Returns its checksum."""
    agent_dir.snapshots.path.mkdir(exist_ok=True)
    return write_arrays(agent_dir.snapshots.at(point), {name: model.cpu().numpy() for name, model in models.items()})
