"""Where things are in a run folder."""

from __future__ import annotations

from pathlib import Path

import numpy as np

from agent.bundle import Home, Series
from agent.errors import BadInput, user_path
from agent.learning.data import Indices
from agent.storage import read_arrays, read_record, write_arrays
from runlog.plan import Plan


class RunFolder:
    def __init__(self, path: Path | str) -> None:
        self.path = path = user_path(path).absolute()
        self.experiment = path / "experiment.yaml"
        self.plan = path / "plan.json"
        self.shards = path / "shards.safetensors"
        self.agents = path / "agents"
        self.test_set = path / "test-set"
        self.gathered = Series(path / "gathered", ".json")
        self.gather_pid = self.gathered.path / "pid"
        self.gather_log = self.gathered.path / "log"
        self.metrics = path / "metrics.csv"
        self.agent_metrics = path / "agents.csv"
        self.summary = path / "summary.json"
        self.model = path / "model.pt"
        self.report = path / "report.html"

    @property
    def outputs(self) -> list[Path]:
        """What a reader derives, and can derive again."""
        return [self.metrics, self.agent_metrics, self.summary, self.model, self.report]

    @property
    def contents(self) -> list[Path]:
        return [
            self.experiment,
            self.plan,
            self.shards,
            self.agents,
            self.test_set,
            self.gathered.path,
            *self.outputs,
        ]

    def home(self, agent: int) -> Home:
        return Home(self.agents / str(agent))

    def read_plan(self) -> Plan:
        if not self.plan.is_file():
            raise BadInput(f"{self.path} holds no run: it has no plan.json. Name the folder that a run wrote.")
        return read_record(self.plan, Plan)

    def write_shards(self, shards: list[Indices]) -> None:
        write_arrays(self.shards, {str(n): shard.astype(np.uint32) for n, shard in enumerate(shards)})

    def read_shards(self) -> list[Indices]:
        """Each agent's indices into the training set."""
        if (content := read_arrays(self.shards)) is None:
            raise BadInput(f"{self.shards} is missing or damaged. Restore it from a copy, or start a new run.")
        return [content[0][str(n)].astype(np.int64) for n in range(len(content[0]))]
