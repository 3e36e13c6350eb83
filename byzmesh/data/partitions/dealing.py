"""Deal samples out by a partition. A launcher does so for a built-in run, and each agent for itself in a script."""

from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from byzmesh.core import BadInput
from byzmesh.core.plugins import Choice
from byzmesh.core.streams import stream
from byzmesh.data.dataset import Indices
from byzmesh.data.partitions.context import PartitionContext
from byzmesh.data.partitions.registry import PARTITIONS


@dataclass(frozen=True)
class Dealing:
    """All that the shards follow from, besides the data."""

    partition: Choice
    seed: int
    holders: int
    """How many agents are dealt a shard."""
    samples: int | None
    """For each of them, on average. None deals all."""

    def shards(
        self, strata: Indices, classes: int, targets: NDArray[Any], sites: Indices | None = None
    ) -> list[Indices]:
        """For each holder, indices into these samples."""
        rng = stream(self.seed, "partition")
        ctx = PartitionContext(strata, classes, self.holders, self._total(len(strata)), rng, sites, targets)
        return list(PARTITIONS.bind(self.partition)(ctx))

    def random_shard(self, agent: int, available: int) -> Indices:
        """For an attacker that is no holder: as many samples as a holder has on average, from all of them."""
        size = self._total(available) // self.holders
        return np.sort(stream(self.seed, "attacker's shard", agent).choice(available, size, replace=False))

    def _total(self, available: int) -> int:
        if self.holders > available:
            raise BadInput(f"{available} training samples are too few for {self.holders} agents. Lower --agents.")
        total = self.holders * self.samples if self.samples else available
        if total > available:
            raise BadInput(
                f"{self.holders} agents with {self.samples:,} samples each need {total:,}, but the training "
                f"set has {available:,} for training. Lower --samples to {available // self.holders} or less."
            )
        return total
