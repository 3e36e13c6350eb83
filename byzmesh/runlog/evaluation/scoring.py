"""The loss and the metrics of several models on one set of samples."""

import math
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from itertools import pairwise
from typing import Any

import numpy as np
import torch
from torch import Tensor

from byzmesh.core import as_array, as_tensor
from byzmesh.core.plugins import seed_globals
from byzmesh.core.streams import stream
from byzmesh.data.dataset import Floats, Indices, Samples
from byzmesh.learning.criteria import Criterion, in_units, loss_of, main_output, metric_of
from byzmesh.learning.flat import FlatModel
from byzmesh.learning.metrics import Metric
from byzmesh.learning.metrics.registry import METRICS
from byzmesh.learning.modules.linear import Softmax
from byzmesh.learning.tasks.registry import TASKS
from byzmesh.learning.triggers import Trigger
from byzmesh.runlog.records import Plan

BATCH, MOST_OUTPUTS = 250, 2**24
"""Fixed, because a batch's size changes the bits of its sums. Large outputs make it smaller."""
MOST_AT_ONCE = 4096
MOST_MODELS = 32
"""At a time, where their outputs on the whole set are kept."""
Model = Mapping[str, Tensor]
"""A flat vector and its counters, as a snapshot has them."""


@dataclass(frozen=True)
class Score:
    """One model on one set of samples."""

    values: dict[str, float]
    """Under `loss`, and under each metric's name."""
    group_loss: Floats
    """By class or by site, if those were asked for."""

    def under(self, mix: Floats) -> float:
        """The loss if the groups came in another mix. NaN if it needs one that is not here."""
        return float(mix[mix > 0] @ self.group_loss[mix > 0])


class Scorer:
    """Runs the models of one run over samples."""

    def __init__(self, plan: Plan, flat: FlatModel, trigger: Trigger | None = None) -> None:
        """With a `trigger`, every sample gets its stamp and its target."""
        self._trigger = trigger
        self._task, self._flat, self._is_own_loss = plan.data.task, flat, plan.loss is not None
        self._by_batch = {"loss": in_units(loss_of(self._task, plan.wiring, plan.loss, training=False), self._task)}
        # A user's loss may not be a mean over samples, as with class weights, and then batches would change it.
        self._keeps_loss = (
            bool(plan.loss) and self._task.name != "language" and not plan.wiring.callings["loss"].whole_output
        )
        self._by_site = plan.by_site
        self._at_once, self._finish = dict[str, Criterion](), {}
        for name, metric in plan.metrics.items():
            declared, calling = Metric.of(METRICS.of(metric.choice)), plan.wiring.callings.get(name)
            whole = self._task.name != "language" if declared.whole_set is None else declared.whole_set
            functions = self._at_once if whole and not (calling and calling.whole_output) else self._by_batch
            functions[name], self._finish[name] = (
                metric_of(self._task, plan.wiring, name, metric.choice),
                declared.finish,
            )
        self._keeps = self._keeps_loss or bool(self._at_once)
        self._size = max(2, min(BATCH, MOST_OUTPUTS // max(1, plan.size.outputs if plan.size else 0)))
        self._batch = torch.empty(self._size + 1, *self._task.shape, dtype=getattr(torch, self._task.dtype))
        self._is_wide = isinstance(flat.module, Softmax) and not plan.wiring.callings
        self._is_seeded = flat.is_plugin or bool(plan.wiring.callings)
        self._seed = int(stream(plan.seed, "evaluation draws").integers(2**62))

    def scores(
        self, models: Sequence[Model], samples: Samples, groups: Indices | None = None, count: int = 1
    ) -> list[Score]:
        """One for each model. `groups` has each sample's number, below `count`."""
        if not len(samples):
            nothing = dict.fromkeys([*self._by_batch, *self._at_once], math.nan)
            return [Score(nothing, np.full(count, math.nan))] * len(models)
        groups = np.zeros(len(samples), np.int64) if groups is None else groups
        step = MOST_MODELS if self._keeps else len(models)
        parts = (models[start : start + step] for start in range(0, len(models), step))
        found = [score for some in parts for score in self._scores(some, samples, groups, count)]
        return self._regrouped(found, models, samples, groups) if self._is_own_loss and count > 1 else found

    def _scores(self, models: Sequence[Model], samples: Samples, groups: Indices, count: int) -> list[Score]:
        if len(samples) == 1:  # a model that squeezes its output would lose the batch's axis
            samples, groups = samples[np.zeros(2, np.int64)], groups.repeat(2)
        sums = {name: torch.zeros(count, len(models), dtype=torch.float64) for name in self._by_batch}
        sizes, weigh = np.zeros(count), TASKS[self._task.name].weights
        kept: list[list[Tensor]] = [[] for _ in models]
        targets = []
        for rows, x, y in self._batches(samples):
            group, weights = torch.tensor(groups[rows]), weigh(y).double()[:, None] if weigh else None
            sizes += np.bincount(groups[rows], None if weights is None else weights[:, 0].numpy(), count)
            targets.append(y)
            for first, many, output in self._outputs(models, x, rows.start):
                target = y.repeat_interleave(many, dim=0).to(self._flat.vector.device)
                for name, function in self._by_batch.items():
                    values = function(output, target).cpu().double().expand(len(target)).reshape(len(y), many)
                    sums[name][:, first : first + many].index_add_(
                        0, group, values if weights is None else values * weights
                    )
                if self._keeps and (main := main_output(output)) is not None:
                    for place in range(many):
                        kept[first + place].append(main[place::many].cpu().clone())
        means = {name: total.sum(dim=0) / sizes.sum() for name, total in sums.items()}
        whole = torch.cat(targets) if self._keeps else None
        values_of = (
            self._values({name: mean[i] for name, mean in means.items()}, kept[i], whole) for i in range(len(models))
        )
        return [
            Score(values, by_group / sizes) for values, by_group in zip(values_of, sums["loss"].T.numpy(), strict=True)
        ]

    def _values(self, means: dict[str, Tensor], outputs: list[Tensor], target: Tensor | None) -> dict[str, float]:
        """A model that has diverged has no metrics."""
        loss, output = float(means["loss"]), torch.cat(outputs) if outputs else None
        if self._keeps_loss and output is not None and target is not None:
            loss = self._whole_loss(output, target)
        if not math.isfinite(loss) or (output is not None and not output.isfinite().all()):
            return {"loss": loss} | dict.fromkeys(self._finish, math.nan)
        if target is not None:
            means |= {name: function(output, target).double().mean() for name, function in self._at_once.items()}
        return {"loss": loss} | {
            name: float(then(means[name]) if then else means[name]) for name, then in self._finish.items()
        }

    def _whole_loss(self, output: Tensor, target: Tensor) -> float:
        """A loss may compare all pairs, so a large set is dealt into parts, each of which spans all of it."""
        parts, device, total = -(-len(target) // MOST_AT_ONCE), self._flat.vector.device, 0.0
        for part in (slice(first, None, parts) for first in range(parts)):
            values = self._by_batch["loss"](output[part].to(device), target[part].to(device))
            total += float(values.double().mean()) * len(target[part])
        return total / len(target)

    def _regrouped(
        self, scores: list[Score], models: Sequence[Model], samples: Samples, groups: Indices
    ) -> list[Score]:
        """A user's loss may give only a batch's mean, so each group gets batches of its own.

        If the classes' losses do not add up to the whole, as with class weights, no other mix of them has a meaning.
        """
        count = len(scores[0].group_loss)
        by_group = [self.scores(models, samples[np.flatnonzero(groups == group)]) for group in range(count)]
        shares, regrouped = np.bincount(groups, minlength=count) / len(groups), []
        for place, score in enumerate(scores):
            score = replace(score, group_loss=np.array([found[place].values["loss"] for found in by_group]))
            adds_up = math.isclose(score.under(shares), score.values["loss"], rel_tol=1e-4, abs_tol=1e-7)
            regrouped.append(score if adds_up or self._by_site else replace(score, group_loss=np.full(count, math.nan)))
        return regrouped

    def _batches(self, samples: Samples) -> Iterator[tuple[slice, Tensor, Tensor]]:
        """A last sample that would be alone joins the batch before it. Random transforms are the same every time."""
        for start, end in pairwise([*range(0, len(samples) - 1, self._size), len(samples)]):
            batch, x = samples[start:end].loaded(self._seed + start), self._batch[: end - start]
            self._task.features(batch.x, x.numpy())
            y = torch.tensor(batch.y)
            if self._trigger and self._trigger.stamp:
                seed_globals(self._seed + start)
                x, y = self._trigger.stamp(x), y.fill_(int(self._trigger.target))
            yield slice(start, end), x.to(self._flat.vector.device), y

    def _outputs(self, models: Sequence[Model], x: Tensor, start: int) -> Iterator[tuple[int, int, Any]]:
        """The first of some models, their number, and an output in which they take turns, sample by sample."""
        flat = self._flat
        if self._is_wide and isinstance(flat.module, Softmax):
            if start == 0:
                self._wide = flat.module.stacked(torch.stack([model["model"] for model in models]).to(x.device))
            logits = as_array(x).reshape(len(x), -1) @ as_array(self._wide[0]).T + as_array(self._wide[1])
            yield 0, len(models), as_tensor(logits).view(len(x) * len(models), -1)
            return
        for place, model in enumerate(models):
            flat.restore(model)
            if self._is_seeded:
                seed_globals(self._seed + start)
            with flat.in_use() as module, flat.blamed():
                output = module(x.clone() if flat.is_plugin else x)
            yield place, 1, output
