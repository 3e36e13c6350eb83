"""A set of samples in the batches in which it is evaluated."""

import math
from collections.abc import Iterable, Iterator
from itertools import chain, pairwise
from typing import Any, NamedTuple

import torch
from torch import Tensor

from byzmesh.core.plugins import seed_globals
from byzmesh.core.streams import stream
from byzmesh.data.collating import arrays_in
from byzmesh.data.dataset import Samples
from byzmesh.learning.passing import inputs_of
from byzmesh.learning.triggers import Trigger
from byzmesh.runlog.records import Plan

BATCH, MOST_OUTPUTS = 250, 2**24
"""Fixed, because a batch's size changes the bits of its sums. Large outputs make it smaller."""
LINEAR_BATCH, MOST_LINEAR_ENTRIES = 1000, 2**21
"""A linear model has no activations, and in small batches its metrics would cost more than its outputs."""
MOST_MODELS = 32
"""Linear models that are evaluated in one pass."""
MOST_KEPT_BYTES = 2**28


class Batch(NamedTuple):
    """On the CPU."""

    rows: slice
    inputs: Any
    target: Tensor
    seed: int
    """For whatever the model draws."""


class Batching:
    """Random transforms are the same every time. With a `trigger`, every sample gets its stamp and its target."""

    def __init__(self, plan: Plan, trigger: Trigger | None) -> None:
        self._task, self._trigger = plan.data.task, trigger
        # Padding may change an output, so a collate_fn gets the batches that its DataLoader would give it.
        usual = max(2, min(BATCH, MOST_OUTPUTS // max(1, plan.size.outputs if plan.size else 0)))
        if plan.is_convex and not (plan.data.lazy or trigger):  # their draws follow the batches
            entries = math.prod(self._task.shape) + self._task.classes * MOST_MODELS
            usual = max(usual, min(LINEAR_BATCH, MOST_LINEAR_ENTRIES // entries))
        self._size = plan.data.collated_batch or usual
        self._seed = int(stream(plan.seed, "evaluation draws").integers(2**62))
        self._buffer: Tensor | None = None

    def once(self, samples: Samples) -> Iterator[Batch]:
        """Each batch lasts only until the next is asked for."""
        if self._buffer is None and self._task.is_one_array:
            self._buffer = self._space(self._size + 1)
        return self._batches(samples, self._buffer)

    def kept(self, samples: Samples) -> Iterable[Batch] | None:
        """For several models in turn. None if they are too large to be kept."""
        batches = self._batches(samples, None)
        first = next(batches)
        per_sample = sum(array.nbytes for array in arrays_in(first.inputs)) / len(first.target)
        return list(chain([first], batches)) if per_sample * len(samples) <= MOST_KEPT_BYTES else None

    def _batches(self, samples: Samples, buffer: Tensor | None) -> Iterator[Batch]:
        """A last sample that would be alone joins the batch before it."""
        starts = range(0, len(samples) - (self._size > 1), self._size)
        for start, end in pairwise([*starts, len(samples)]):
            seed = self._seed + start
            drawn = samples[start:end].loaded(seed)
            if self._task.is_one_array:
                x = self._space(end - start) if buffer is None else buffer[: end - start]
                self._task.features(drawn.x, x.numpy())
            else:
                x = inputs_of(self._task, drawn.x)
            y = torch.tensor(drawn.y)
            if self._trigger and self._trigger.stamp:
                seed_globals(seed)
                x, y = self._trigger.stamp(x), y.fill_(int(self._trigger.target))
            yield Batch(slice(start, end), x, y, seed)

    def _space(self, samples: int) -> Tensor:
        return torch.empty(samples, *self._task.shape, dtype=getattr(torch, self._task.dtype))
