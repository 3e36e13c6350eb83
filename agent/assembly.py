"""Put an agent together from its folder, and account for how it ends."""

from __future__ import annotations

import time
from collections.abc import Callable
from contextlib import suppress

import torch
from torch import Tensor

from agent import checkpoints
from agent.bundle import Bundle, Home
from agent.byzantine import ByzantineAgent
from agent.errors import described
from agent.honest import HonestAgent
from agent.journal import Journal, parse
from agent.learning.data import Samples
from agent.learning.learner import Learner
from agent.plugins import store
from agent.recorder import Recorder
from agent.storage import read_arrays
from agent.transport.links import Links
from attacks.context import Crash

Agent = HonestAgent | ByzantineAgent
Connect = Callable[[Bundle, Home, Tensor], Links]


class Life:
    """One agent from its first round to its last."""

    def __init__(self, bundle: Bundle, home: Home, journal: Journal) -> None:
        self.bundle, self.home = bundle, home
        self.rejoins = any(record.get("run") == bundle.run for record in parse(home.journal.read_bytes()))
        self.recorder = Recorder(bundle, home, journal)

    def assemble(self, connect: Connect) -> Agent:
        store.adopt(self.home.shard)
        learner = Learner(self.bundle, Samples.mapped(self.home.shard))
        if self.bundle.training.given_start:
            if (content := read_arrays(self.home.start)) is None:
                raise OSError(f"{self.home.start} is missing or torn")
            learner.model.copy_(torch.from_numpy(content[0]["model"]))
        state = self.recorder.restore(self._first_round(), learner.model)
        self.links = connect(self.bundle, self.home, learner.model)
        self.links.tally = self.recorder.tally
        kind = HonestAgent if self.bundle.brief is None else ByzantineAgent
        self.agent = kind(self.bundle, learner, self.links, self.recorder)
        self.agent.restore(state)
        return self.agent

    def timed(self, half: Callable[[int], None], k: int) -> None:
        """Run half a round, and count what was not waiting as computing."""
        tally = self.recorder.tally
        start = time.perf_counter() - tally.wait_seconds
        half(k)
        tally.compute_seconds += time.perf_counter() - tally.wait_seconds - start

    def abandon(self, error: BaseException) -> None:
        """Journal why this agent ends early, if the disk still takes that."""
        with suppress(OSError):
            if isinstance(error, Exception):
                self.recorder.end("failed", error=described(error))
            else:
                self.recorder.end("crashed" if isinstance(error, Crash) else "interrupted")

    def _first_round(self) -> int:
        """An agent that is started again in a live run goes on from its own newest checkpoint."""
        held = reversed(self.home.checkpoints.rounds()) if self.rejoins else ()
        return next((k for k in held if checkpoints.is_sound(self.home.checkpoints, k)), self.bundle.first_round)
