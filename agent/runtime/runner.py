"""Put an agent together from its folder, and account for how it ends."""

import time
from collections.abc import Callable
from contextlib import suppress
from typing import Any

from agent.runtime import checkpoints
from agent.runtime.ahead import AheadAgent
from agent.runtime.byzantine import ByzantineAgent
from agent.runtime.compression import exchange_for
from agent.runtime.config import AgentConfig
from agent.runtime.exchange import Connect
from agent.runtime.honest import HonestAgent
from agent.runtime.journal import Journal
from agent.runtime.recorder import Recorder
from agent.runtime.timed import TimedRecorder
from attacks.context import Crash
from byzmesh.core import described
from byzmesh.core.devices import as_current, pick_device
from byzmesh.core.files import Arrays, read_arrays
from byzmesh.core.plugins import store
from byzmesh.core.timing import ENDLESS
from byzmesh.data.datasets.loading import open_samples
from byzmesh.learning.learner import Learner
from byzmesh.runlog.records import AgentDir, parse
from byzmesh.runlog.records.traces import read_trace


class AgentRunner:
    """One agent from its first round to its last. An engine has it `publish` and `absorb` each `next_round`."""

    def __init__(self, config: AgentConfig, agent_dir: AgentDir, recorder: Recorder, first_round: int) -> None:
        self.config, self.agent_dir, self.recorder, self._first_round = config, agent_dir, recorder, first_round
        self.earlier: list[dict[str, Any]] = []
        """The journal's lines from earlier starts in this very run. With any, the agent rejoins it."""
        self._round: int | None = None
        self._starts = self._unsent = 0

    @classmethod
    def starting(cls, config: AgentConfig, agent_dir: AgentDir, journal: Journal) -> "AgentRunner":
        """An agent that is started again in a live run goes on from its own newest checkpoint."""
        lines, series = parse(agent_dir.journal.read_bytes()), agent_dir.checkpoints
        since = next((place for place, line in enumerate(lines) if line.get("run") == config.run), len(lines))
        held = reversed(series.rounds()) if since < len(lines) else ()
        first_round = next((k for k in held if checkpoints.is_sound(series, k)), config.first_round)
        starts = sum(line["event"] == "start" for line in lines)
        recorder = (TimedRecorder if config.timetable else Recorder)(config, agent_dir, journal, starts)
        runner = cls(config, agent_dir, recorder, first_round)
        runner.earlier, runner._starts = lines[since:], starts
        return runner

    def assemble(self, connect: Connect) -> None:
        """Load the shard and the checkpoint, and make `transport` and `agent`."""
        self._device = pick_device(self.config.training.hardware.device, self.config.slot)
        with as_current(self._device):
            self._assemble(connect)

    def _assemble(self, connect: Connect) -> None:
        config, recorder = self.config, self.recorder
        store.adopt(self.agent_dir.shard)
        shard = open_samples(self.agent_dir.shard)
        learner = Learner(
            config.training, shard, config.seed, config.id, config.rounds, recorder.log, config.slot, self._start()
        )
        state = recorder.restore(self._first_round, learner.model)
        exchange = exchange_for(config, learner.model, recorder.counters, connect)
        self.transport = exchange.transport
        hostile = ByzantineAgent if config.network.policy.lock_step else AheadAgent
        kind = HonestAgent if config.attacker is None else hostile
        self.agent: HonestAgent | ByzantineAgent = kind(config, learner, exchange, recorder)
        self.agent.restore(state)

    def _start(self) -> Arrays:
        """What `--init` gave."""
        if not self.config.training.given_start:
            return {}
        if (content := read_arrays(self.agent_dir.start)) is None:
            raise OSError(f"{self.agent_dir.start} is missing or torn")
        return content[0]

    def begin(self) -> None:
        """Meet the neighbours, and start the clock."""
        k, seconds = self.recorder.round, None
        if k < self.config.rounds:
            self.transport.open(k, rejoins=bool(self.earlier))
        ready = next((line for line in self.earlier if line["event"] == "ready"), None)
        if ready and self.transport.went_on(k):
            # No round is sent twice, or a replay could not tell which of the two a neighbour used.
            count = sum(line["event"] == "start" for line in self.earlier)
            traces = (read_trace(self.agent_dir.traces.at(self._starts - back - 1)) for back in range(count))
            self._unsent = min(max((each.upcoming + 1 for each in traces if each), default=0), self.config.rounds - 1)
            seconds = ready.get("seconds", 0.0) + time.time() - ready["time"]
        self.recorder.begin(self.transport.clock, seconds)
        if self._unsent > k:  # the snapshots up to there are those of its earlier start
            self.recorder.skip_to(self._unsent - 1)

    def next_round(self) -> int | None:
        """None at the end."""
        if self.transport.is_over():
            return None
        k = self.transport.catch_up(max(self.recorder.round, self._unsent))
        if k != self.recorder.round:
            self.agent.jump(k)
        return None if k >= self.config.rounds or (self.config.rounds == ENDLESS and self._is_left_alone(k)) else k

    def finish(self) -> None:
        """Take leave of the neighbours, and close the journal."""
        self.transport.close()
        patience = self.transport.longest_wait()
        self.recorder.end("finished", **({"patience": patience} if patience else {}))

    def timed(self, half: Callable[[int], None], k: int) -> None:
        """Run half a round, and count what was not waiting as computing."""
        counters, now, self._round = self.recorder.counters, self.transport.clock.now, k
        start = now() - counters.wait_seconds
        with as_current(self._device):
            half(k)
        counters.compute_seconds += now() - counters.wait_seconds - start

    def abandon(self, error: BaseException) -> None:
        """Journal why this agent ends early, if the disk still takes that."""
        with suppress(OSError):
            if isinstance(error, Exception):
                self.recorder.end("failed", error=described(error, self._round))
            else:
                self.recorder.end("crashed" if isinstance(error, Crash) else "interrupted")

    def _is_left_alone(self, k: int) -> bool:
        """An attacker that has lost its last link has nobody to wait for, and would count rounds without end."""
        phase = self.config.phases[-1]
        unlinked = k >= phase.first and not (phase.sources or phase.idle or phase.victims)
        return unlinked and self.config.attacker is not None and not self.transport.in_step
