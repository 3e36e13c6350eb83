"""What the partitions share."""

from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
from numpy.typing import NDArray

from byzmesh.data.dataset import Floats as Floats
from byzmesh.data.dataset import Indices as Indices


@dataclass
class PartitionContext:
    """A partition's `ctx`: the training labels, and how many samples to split among how many agents (the holders)."""

    labels: Indices
    """The class of each training sample, numbered from 0."""
    classes: int
    """How many classes there are."""
    holders: int
    """How many shards to make."""
    total: int
    """How many samples to assign in all."""
    rng: np.random.Generator
    """A NumPy generator that is seeded by the run."""
    sites: Indices | None = None
    """Each sample's site, numbered in the natural order of their names, if the data has any."""
    targets: NDArray[Any] | None = None
    """The targets, as the loss takes them. If they are not classes, `labels` numbers groups of similar targets."""

    def __post_init__(self) -> None:
        # Drawn first, so that for one seed a smaller total takes a subset of a larger one.
        self._order = self.rng.permutation(len(self.labels))

    @property
    def order(self) -> Indices:
        """The indices of all samples, shuffled."""
        return self._order

    @property
    def each(self) -> int:
        """Samples per holder in an equal split, rounded down."""
        return self.total // self.holders

    @cached_property
    def supply(self) -> Indices:
        """Samples per class in all the data."""
        return np.bincount(self.labels, minlength=self.classes)

    @cached_property
    def taken(self) -> Indices:
        """Samples per class among the first `total` of the shuffled data."""
        return np.bincount(self.labels[self.order[: self.total]], minlength=self.classes)

    def deal(self, counts: Indices) -> list[Indices]:
        """Give holder n counts[n, c] samples of class c."""
        shuffled = self.labels[self.order]
        piles = [np.split(self.order[shuffled == c], counts[:, c].cumsum()) for c in range(self.classes)]
        return [np.sort(np.concatenate([pile[n] for pile in piles])) for n in range(self.holders)]

    def log_gamma(self, beta: float) -> Floats:
        """The logarithms of holders × classes draws from Gamma(β). Plain draws would underflow to 0 for small β."""
        beta = min(max(beta, 1e-9), 1e12)  # beyond these the split no longer changes
        size = (self.holders, self.classes)
        return np.log(self.rng.gamma(beta + 1, size=size)) - self.rng.standard_exponential(size) / beta


def shares(logs: Floats) -> Floats:
    """Weights that sum to 1, from their logarithms."""
    weights: Floats = np.exp(logs - logs.max())
    return weights / float(weights.sum())


def apportion(total: int, fractions: Floats) -> Indices:
    """Whole numbers that sum to `total`, by largest remainder."""
    exact = fractions * total
    counts = np.floor(exact).astype(np.int64)
    counts[np.argsort(counts - exact, kind="stable")[: total - counts.sum()]] += 1
    return counts


def top_up(counts: Indices, least: int) -> Indices:
    """Raise every shard to `least` samples, taking from the largest shard's largest class."""
    sizes = counts.sum(axis=1)
    for holder in np.flatnonzero(sizes < least):
        while sizes[holder] < least:
            donor = sizes.argmax()
            label = counts[donor].argmax()
            moved = min(least - sizes[holder], sizes[donor] - least, counts[donor, label])
            counts[[donor, holder], label] += (-moved, moved)
            sizes[[donor, holder]] += (-moved, moved)
    return counts
