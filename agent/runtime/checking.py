"""In a replay: hold what an agent computes against what it recorded."""

from collections import deque
from collections.abc import Callable

from agent.runtime.checkpoints import FORMAT
from agent.runtime.config import AgentConfig
from agent.runtime.recorder import Models, Recorder, State, save_snapshot
from byzmesh.core import Array, Logbook, fingerprint, flattened
from byzmesh.core.files import write_arrays
from byzmesh.runlog.records import AgentDir, Counters
from byzmesh.runlog.records.lives import Life
from byzmesh.runlog.records.traces import Lags


class Differs(Exception):
    """Its one argument is the round after which the agent's model is not the recorded one."""


class CheckingRecorder(Recorder):
    """Keeps no journal. It writes the snapshots that the real run did, and the checkpoints that later starts need."""

    def __init__(self, config: AgentConfig, agent_dir: AgentDir, life: Life, saved: Callable[[int], None]) -> None:
        """`saved` is told each point of which a snapshot has been written."""
        self._config, self._agent_dir, self._life, self._saved = config, agent_dir, life, saved
        self.counters, self.log, self.round = Counters(), Logbook(), life.first
        self.snapshots = deque(life.snapshots)
        """Those that are still to come."""
        self.expected = 0
        """The fingerprint of the step that is being played."""

    def trace(self, k: int, lags: Lags | None, model: Array | None) -> None:
        if model is not None and fingerprint(model) != self.expected:
            raise Differs(k)

    def snapshot(self, models: Models) -> None:
        while self.snapshots and self.snapshots[0][0] <= self.round:
            after, point, checksum = self.snapshots.popleft()
            tensors = models() if models else {}
            if not tensors or save_snapshot(self._agent_dir, point, tensors) != checksum:
                raise Differs(max(0, after - 1))
            self._saved(point)

    def record(self, k: int, models: Models, state: State) -> None:
        self.round = k + 1
        self.snapshot(models)
        if self.round in self._life.checkpoints:
            notes, arrays = flattened(state() | {"tally": {}})
            self._agent_dir.checkpoints.path.mkdir(exist_ok=True)
            write_arrays(self._agent_dir.checkpoints.at(self.round), arrays, notes, FORMAT)

    def jump(self, k: int, shown: Callable[[int], Models], state: State) -> None:
        fills = not self._config.network.policy.lock_step
        due = {*(after for after, _, _ in self.snapshots), *(self._life.checkpoints if fills else ())}
        for after in sorted(j for j in due if self.round < j <= k):
            self.record(after - 1, shown(after), state)
        self.round = k
