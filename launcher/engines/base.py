"""The interface of every engine."""

from abc import ABC, abstractmethod
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path

from byzmesh.data.dataset import Dataset
from byzmesh.runlog.records import Plan, RunFolder
from launcher.engines.shards import write_shards
from launcher.planning.addresses import allow_open_files
from launcher.planning.resources import check_gpus, open_files, refuse_what_cannot_fit
from launcher.terminal.display import Display

FirstRounds = int | Mapping[int, int]
"""The round at which all agents start, or each one's own."""


@dataclass(frozen=True)
class Ending:
    """What an engine knows of a run's end, beyond what the journals say."""

    problem: str = ""
    cause: BaseException | None = None
    """The error that stopped an agent, if that ran in this process."""


class Engine(ABC):
    """Starts a plan's agents somewhere, and waits for them to end. It takes no part in a round."""

    def check(self, plan: Plan, folder: Path | None) -> None:
        """Refuse a run that cannot work here. `folder` is None for one that already holds its files."""
        check_gpus(plan)
        refuse_what_cannot_fit(plan, folder)
        allow_open_files(open_files(plan))

    def stage(self, folder: RunFolder, plan: Plan, dataset: Dataset | None) -> None:
        """Put the data where the agents will find it. The data set itself is not needed afterwards."""
        write_shards(folder, plan, dataset)

    @abstractmethod
    def run(self, folder: RunFolder, plan: Plan, first_rounds: FirstRounds, display: Display) -> Ending:
        """Train on what was staged, and evaluate. Ctrl-C leaves the folder readable, and is raised again."""
