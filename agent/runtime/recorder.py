"""What an agent leaves on disk as it goes: journal lines, snapshots and checkpoints."""

import os
import time
from collections.abc import Callable
from typing import Any

from torch import Tensor

from agent.runtime import checkpoints
from agent.runtime.config import AgentConfig
from agent.runtime.journal import Journal
from byzmesh.core import Logbook, flattened
from byzmesh.core.files import adapter, write_arrays, write_text
from byzmesh.runlog.records import AgentDir, Counters

PROGRESS_SECONDS = 1.0
WARM_UP_ROUNDS = 20


class Recorder:
    """Decides when a line, a snapshot or a checkpoint is due, and writes it."""

    def __init__(self, config: AgentConfig, agent_dir: AgentDir, journal: Journal) -> None:
        self._config, self._agent_dir, self._journal = config, agent_dir, journal
        self.counters, self._saver = Counters(), checkpoints.Saver(agent_dir.checkpoints, config)
        self.log, self.round = Logbook(), config.first_round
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

    def begin(self) -> None:
        """The handshake is over."""
        self._steady_from = self._latest = time.perf_counter()
        self._journal.write("ready", round=self.round)

    def snapshot(self, models: dict[str, Tensor]) -> None:
        """If this round is one to evaluate: save the model, and what was logged since the last such round."""
        if not self._is_due(self._config.eval_every):
            return
        facts: dict[str, Any] = {"logged": means} if (means := self.log.take_means()) else {}
        if models:
            self._agent_dir.snapshots.path.mkdir(exist_ok=True)
            arrays = {name: model.cpu().numpy() for name, model in models.items()}
            facts["snapshot"] = write_arrays(self._agent_dir.snapshots.at(self.round), arrays)
        if facts:
            self._write("progress", **facts)

    def record(self, k: int, models: dict[str, Tensor], state: Callable[[], dict[str, Any]]) -> None:
        """Round k is complete."""
        self.round, self._latest = k + 1, time.perf_counter()
        self._done += 1
        if self._done == self._warm_up:
            self._steady_from = self._latest
        if self.round < self._next_round and self._latest < self._next_line:
            return
        periods = filter(None, (self._config.eval_every, self._config.checkpoint_every))
        self._next_round = min(self._config.rounds, *(self.round + every - self.round % every for every in periods))
        self.snapshot(models)
        if self._is_due(self._config.checkpoint_every):
            if values := state() | ({} if self.log == Logbook() else {"log": vars(self.log)}):
                self._saver.save(self.round, {**values, "tally": self._counts()})
        elif self._done == 1 and self._config.checkpoint_every:
            flattened(state())  # say now what no checkpoint could hold, and not after hours
        if self._latest >= self._next_line:
            self._write("progress")

    def discount(self, seconds: float) -> None:
        """Leave time that was not spent on training out of the time per round."""
        self._steady_from += seconds
        self._latest += seconds

    def end(self, status: str, **facts: Any) -> None:
        """Write the journal's last line."""
        self._saver.close()
        if status == "finished":
            self._saver.settle()
        self._write("end", status=status, **facts)

    def _is_due(self, every: int) -> bool:
        return every > 0 and (self.round % every == 0 or self.round == self._config.rounds)

    def _counts(self) -> Any:
        return adapter(Counters).dump_python(self.counters, mode="json")

    def _write(self, event: str, **facts: Any) -> None:
        if self._done:  # the first round always gets a line
            self._next_line = self._latest + PROGRESS_SECONDS * self._config.network.slowdown
        steady = self._done - self._warm_up
        milliseconds = 1000 * (self._latest - self._steady_from) / steady if steady > 0 else None
        facts |= {"non_finite": self.log.non_finite} if self.log.non_finite else {}
        self._journal.write(event, round=self.round, ms_per_round=milliseconds, tally=self._counts(), **facts)
