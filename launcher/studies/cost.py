"""A rough price of a study, before it starts. The rates are those of one server core."""

from dataclasses import dataclass

from byzmesh.core.settings import BATCH_SIZE
from byzmesh.data.dataset import Dataset
from byzmesh.learning.models import Size
from launcher.config.experiment import Experiment
from launcher.planning.graph import DEFAULT_AGENTS
from launcher.planning.learning import learning_of
from launcher.planning.resources import amount
from launcher.studies.length import length_of

CELL_SECONDS = 0.4
STEP_SECONDS = 2e-4
PRODUCTS_PER_SECOND = 15e9
ENTRIES_PER_SECOND = 1e8


@dataclass(frozen=True)
class Workload:
    """The sizes of a model and of its data."""

    size: Size
    train: int
    test: int
    sites: int

    @classmethod
    def of(cls, experiment: Experiment, dataset: Dataset) -> "Workload":
        """A user's model has to be tried for that."""
        size = learning_of(experiment, dataset).size
        return cls(size, len(dataset.train), len(dataset.test), len(dataset.site_names))


@dataclass
class Cost:
    """The gradient steps, core seconds and bytes of disk that some cells take together."""

    steps: int = 0
    seconds: float = 0.0
    disk: float = 0.0
    gpu: bool = False

    def add(self, experiment: Experiment, work: Workload) -> None:
        """Count one more cell."""
        sites = work.sites if experiment.partition in (None, "site") else 0
        agents, size = experiment.agents or sites or DEFAULT_AGENTS, work.size
        shard, most = experiment.samples or work.train // agents, experiment.eval_samples or 10**9
        batch = shard if experiment.batch_size == "full" else experiment.batch_size or BATCH_SIZE
        overhead = STEP_SECONDS + size.entries / ENTRIES_PER_SECOND
        step = overhead + 3 * batch * size.products / PRODUCTS_PER_SECOND
        length = length_of(experiment, agents, step)
        steps = round(length.rounds * agents * experiment.local_steps)
        evaluations = length.evaluations
        evaluated = evaluations * ((agents + 1) * min(most, work.test) + 2 * agents * min(most, shard))
        self.steps += steps
        # Attackers forge a message per victim, and a search runs the victim's rule several times for each.
        victims = experiment.attackers * min(agents, 6)
        forgeries = length.rounds * victims * (5 if "=search" in str(experiment.attack) else 0.7)
        training = steps * step + forgeries * overhead
        training = length.real_seconds if length.is_timed else max(training, length.real_seconds)
        self.seconds += CELL_SECONDS + training + evaluated * size.products / PRODUCTS_PER_SECOND
        kept = evaluations if experiment.keep_snapshots == "all" else 1
        self.disk += 4 * size.entries * (agents * kept + 1) + 30e3 * agents
        self.gpu |= experiment.device != "cpu"

    def text(self, jobs: int | None) -> str:
        """The cost as a sentence, with the time that it takes at `jobs` cells at once, if that is known."""
        parallel = ""
        if jobs and jobs > 1 and not self.gpu:
            parallel = f", or {duration(self.seconds / jobs)} with {jobs} at a time"
        faster = " (a GPU is much faster)" if self.gpu else ""
        return (
            f"The rest take {self.steps:,} gradient steps and {amount(self.disk)} of disk: "
            f"roughly {duration(self.seconds)} on one CPU core{faster}{parallel}."
        )


def duration(seconds: float) -> str:
    """A time as text, rounded to the largest unit that suits it."""
    for unit, size in (("days", 86400), ("hours", 3600), ("minutes", 60)):
        if seconds >= 1.5 * size:
            return f"{seconds / size:,.0f} {unit}"
    return f"{seconds:.0f} s"
