"""Where things are in a run folder."""

import re
from collections.abc import Callable, Collection, Iterator
from pathlib import Path

import numpy as np

from byzmesh.core import BadInput, user_path
from byzmesh.core.files import FORMAT, Arrays, read_arrays, read_record, write_arrays
from byzmesh.core.migrations import upgraded_plan
from byzmesh.core.plugins import store
from byzmesh.data.dataset import Indices
from byzmesh.runlog.records.plan import Plan
from byzmesh.runlog.records.record_dirs import AgentDir, AgentSeries, Entry, ProcessDir, RecordDir, Series

_PROCESS = re.compile(r"process-(\d+)-(\d+)")
"""The number of the launch, and the rank."""


class RunFolder:
    """The paths in a run folder, and access to the files that hold its plan and its shards."""

    def __init__(self, path: Path | str) -> None:
        self.path = path = user_path(path).absolute()
        self.experiment = path / "experiment.yaml"
        self.plan = path / "plan.json"
        self.shards = path / "shards.safetensors"
        self.agents = path / "agents"
        self.test_set = path / "test-set"
        self.validation_set = self.test_set / "validation"
        self.start = path / "start.safetensors"
        self.gathered = Series(path / "gathered", ".json")
        self.gather_pid = self.gathered.path / "pid"
        self.gather_log = self.gathered.path / "log"
        self.metrics = path / "metrics.csv"
        self.agent_metrics = path / "agents.csv"
        self.trust = path / "trust.csv"
        self.summary = path / "summary.json"
        self.model = path / "model.pt"
        self.loss = path / "loss.pt"
        self.model_facts = path / "model.json"
        self.report = path / "report.html"
        self.plugins = path / store.FOLDER
        self.tensorboard = path / "tensorboard"
        self.wandb = path / "wandb"
        self.wandb_receipt = self.wandb / "mirrored.json"
        self._agent_dirs: dict[int, AgentDir] = {}

    @property
    def outputs(self) -> list[Path]:
        """What a reader derives, and can derive again."""
        models = [self.model, self.model_facts, self.loss]
        return [self.metrics, self.agent_metrics, self.trust, self.summary, *models, self.report]

    @property
    def contents(self) -> list[Path]:
        """Every file and folder that a run may write at the top of its folder."""
        files = [self.experiment, self.plan, self.shards, self.start, self.wandb_receipt]
        return [*files, self.agents, self.test_set, self.plugins, self.tensorboard, self.gathered.path, *self.outputs]

    def agent_dir(self, agent: int) -> AgentDir:
        """The folder of the agent with this id."""
        if agent not in self._agent_dirs:
            self._agent_dirs[agent] = AgentDir(self.agents / str(agent))
        return self._agent_dirs[agent]

    def process_dirs(self) -> list[ProcessDir]:
        """The folders of the processes that carried several agents, launch by launch."""
        return [self._process_dir(*numbers) for numbers in self._processes()]

    def new_process_dirs(self, count: int) -> list[ProcessDir]:
        """Make the folders of one more launch, by rank."""
        launch = max((launch + 1 for launch, _ in self._processes()), default=0)
        made = [self._process_dir(launch, rank) for rank in range(count)]
        for each in made:
            each.path.mkdir()
        return made

    def record_dirs(self, agents: Collection[int]) -> Iterator[tuple[RecordDir, Collection[int]]]:
        """Every folder that may hold records of these agents, with those that it may tell of. The oldest come first."""
        for n in agents:
            yield self.agent_dir(n), [n]
        for each in self.process_dirs():
            yield each, agents

    def read_entries(
        self, series_of: Callable[[RecordDir], AgentSeries], k: int, agents: Collection[int], newest: int = FORMAT
    ) -> dict[int, Entry]:
        """The snapshots or the checkpoints of round k that are there and sound, in the order of `agents`."""
        found: dict[int, Entry] = {}
        for record_dir, possible in reversed(list(self.record_dirs(agents))):
            if lacking := [n for n in possible if n not in found]:
                found |= series_of(record_dir).read(k, lacking, newest)
        return {n: found[n] for n in agents if n in found}

    def read_snapshots(self, k: int, agents: Collection[int]) -> dict[int, Arrays]:
        """Those of point k that are there and sound."""
        entries = self.read_entries(lambda record_dir: record_dir.snapshots, k, agents)
        return {n: entry.arrays for n, entry in entries.items()}

    def read_plan(self) -> Plan:
        """Read plan.json, upgrading an older one, and make the run's stored plug-ins loadable."""
        if not self.plan.is_file():
            raise BadInput(f"{self.path} holds no run: it has no plan.json. Name the folder that a run wrote.")
        store.adopt(self.plugins)
        return read_record(self.plan, Plan, upgraded_plan)

    def write_shards(self, shards: list[Indices], held_out: Indices) -> None:
        """Store each agent's indices into the training set, and those of the validation set."""
        named = {str(n): shard for n, shard in enumerate(shards)} | {"validation": held_out}
        write_arrays(self.shards, {name: indices.astype(np.uint32) for name, indices in named.items()})

    def read_shards(self) -> list[Indices]:
        """Each agent's indices into the training set."""
        arrays = _arrays(self.shards)
        return [arrays[str(n)].astype(np.int64) for n in range(len(arrays) - 1)]

    def read_held_out(self) -> Indices:
        """The validation set's indices into the training set."""
        return _arrays(self.shards)["validation"].astype(np.int64)

    def read_start(self) -> Arrays:
        """What `--init` gave of the starting model: its flat vector, and any frozen weights. Empty without that."""
        return _arrays(self.start) if self.start.exists() else {}

    def _processes(self) -> list[tuple[int, int]]:
        matches = (_PROCESS.fullmatch(path.name) for path in self.agents.glob("process-*"))
        return sorted((int(match[1]), int(match[2])) for match in matches if match)

    def _process_dir(self, launch: int, rank: int) -> ProcessDir:
        return ProcessDir(self.agents / f"process-{launch}-{rank}")


def _arrays(path: Path) -> Arrays:
    if (content := read_arrays(path)) is None:
        raise BadInput(f"{path} is missing or damaged. Restore it from a copy, or start a new run.")
    return content[0]
