"""Put an agent together from its folder, and account for how it ends."""

from __future__ import annotations

import time
from collections.abc import Callable
from contextlib import suppress

import torch
from torch import Tensor

from agent.runtime import checkpoints
from agent.runtime.byzantine import ByzantineAgent
from agent.runtime.config import AgentConfig, AgentDir
from agent.runtime.honest import HonestAgent
from agent.runtime.journal import Journal, parse
from agent.runtime.recorder import Recorder
from agent.transport.base import Transport
from attacks.context import Crash
from byzmesh.core.errors import described
from byzmesh.core.files import read_arrays
from byzmesh.core.plugins import store
from byzmesh.data.dataset import Samples
from byzmesh.learning.learner import Learner

Agent = HonestAgent | ByzantineAgent
Connect = Callable[[AgentConfig, AgentDir, Tensor], Transport]


class AgentRunner:
    """One agent from its first round to its last."""

    def __init__(self, config: AgentConfig, agent_dir: AgentDir, journal: Journal) -> None:
        self.config, self.agent_dir = config, agent_dir
        self.rejoins = any(record.get("run") == config.run for record in parse(agent_dir.journal.read_bytes()))
        self.recorder = Recorder(config, agent_dir, journal)

    def assemble(self, connect: Connect) -> Agent:
        store.adopt(self.agent_dir.shard)
        learner = Learner(self.config, Samples.mapped(self.agent_dir.shard))
        if self.config.training.given_start:
            if (content := read_arrays(self.agent_dir.start)) is None:
                raise OSError(f"{self.agent_dir.start} is missing or torn")
            learner.model.copy_(torch.from_numpy(content[0]["model"]))
        state = self.recorder.restore(self._first_round(), learner.model)
        self.links = connect(self.config, self.agent_dir, learner.model)
        self.links.counters = self.recorder.counters
        kind = HonestAgent if self.config.attacker is None else ByzantineAgent
        self.agent = kind(self.config, learner, self.links, self.recorder)
        self.agent.restore(state)
        return self.agent

    def timed(self, half: Callable[[int], None], k: int) -> None:
        """Run half a round, and count what was not waiting as computing."""
        counters = self.recorder.counters
        start = time.perf_counter() - counters.wait_seconds
        half(k)
        counters.compute_seconds += time.perf_counter() - counters.wait_seconds - start

    def abandon(self, error: BaseException) -> None:
        """Journal why this agent ends early, if the disk still takes that."""
        with suppress(OSError):
            if isinstance(error, Exception):
                self.recorder.end("failed", error=described(error))
            else:
                self.recorder.end("crashed" if isinstance(error, Crash) else "interrupted")

    def _first_round(self) -> int:
        """An agent that is started again in a live run goes on from its own newest checkpoint."""
        held = reversed(self.agent_dir.checkpoints.rounds()) if self.rejoins else ()
        return next((k for k in held if checkpoints.is_sound(self.agent_dir.checkpoints, k)), self.config.first_round)
