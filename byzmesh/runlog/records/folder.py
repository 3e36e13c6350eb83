"""Where things are in a run folder."""

from pathlib import Path

import numpy as np

from byzmesh.core import BadInput, user_path
from byzmesh.core.files import Arrays, read_arrays, read_record, write_arrays
from byzmesh.core.migrations import upgraded_plan
from byzmesh.core.plugins import store
from byzmesh.data.dataset import Indices
from byzmesh.runlog.records.agent_dir import AgentDir, Series
from byzmesh.runlog.records.plan import Plan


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

    def worker_config(self, rank: int) -> Path:
        """The file that tells a worker its agents. Its log lies beside it."""
        return self.agents / "workers" / f"{rank}.json"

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


def _arrays(path: Path) -> Arrays:
    if (content := read_arrays(path)) is None:
        raise BadInput(f"{path} is missing or damaged. Restore it from a copy, or start a new run.")
    return content[0]
