"""The local step."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

import numpy as np
import torch
from torch import Tensor
from torch.nn.functional import cross_entropy

from agent.runtime.config import AgentConfig
from byzmesh.core.arrays import as_array
from byzmesh.core.devices import generator_of, pick_device
from byzmesh.core.plugins.guards import seed_globals
from byzmesh.core.plugins.registry import SCHEDULES
from byzmesh.core.streams import Draws
from byzmesh.data.dataset import Samples
from byzmesh.learning.batches import Batches
from byzmesh.learning.flat import FlatModel, views
from byzmesh.learning.modules.linear import Softmax, SoftmaxGradient
from byzmesh.learning.schedules import ScheduleContext


class Learner:
    """x ← x − α_k·(∇loss + l2·x), in place. With momentum m the step is v ← m·v + (1 − m)·that gradient."""

    def __init__(self, config: AgentConfig, shard: Samples) -> None:
        self._training = training = config.training
        self._schedule_context = ScheduleContext(training.lr, training.l2, config.rounds)
        self._schedule = SCHEDULES.bind(training.schedule)
        self._batches = Batches(shard, config)
        self._seeds = Draws(lambda rng, n: rng.integers(2**63, size=n), config.seed, "dropout", config.id)
        self.flat = FlatModel(training.model, training.task, config.seed, pick_device(training.device, config.slot))
        self.model = self.flat.vector
        parameters = self.model[: self.flat.parameters]
        self._gradient = torch.zeros_like(parameters)
        self._velocity = torch.zeros_like(parameters) if training.momentum else None
        self._arrays = as_array(parameters), as_array(self._gradient)
        self.has_data, self._latest, self._labels = len(shard) > 0, -1, self._batches.y
        self._closed_form: SoftmaxGradient | None = None
        if isinstance(self.flat.module, Softmax) and self.model.is_cpu:
            self._closed_form = SoftmaxGradient(self.model, self._gradient, training.task.classes, len(self._labels))
        else:
            for parameter, view in zip(self.flat.trained, views(self._gradient, self.flat.trained), strict=True):
                parameter.grad = view

    def step(self, k: int, relabel: Callable[[Any, int], Any] | None = None) -> None:
        size, steps = self._schedule(k, self._schedule_context), self._training.local_steps
        for step in range(k * steps, (k + 1) * steps):
            self._load(step)
            if relabel:
                self._labels = np.asarray(relabel(self._labels.copy(), self._training.task.classes), np.int64)
            if self._closed_form:
                self._closed_form(self._batches.x, self._labels, size if self._velocity is None else 1.0)
            else:
                self._gradient.zero_()
                with self.flat.blamed():
                    self._loss().backward()
            self._descend(size)

    def loss(self, candidate: Tensor, k: int | None = None) -> float:
        """The loss of another model on the latest batch, or on round k's. Without data all models are alike."""
        if not self.has_data:
            return 0.0
        if k is not None and (step := (k + 1) * self._training.local_steps - 1) != self._latest:
            self._load(step)
        if self._closed_form:
            return self._closed_form.loss(candidate, self._batches.x, self._labels)
        with torch.no_grad(), self.flat.holding(candidate), self.flat.blamed():
            return float(self._loss())

    def state(self) -> dict[str, Any]:
        counters = {f"counter/{name}": buffer for name, buffer in self.flat.counters.items()}
        return {"model": self.model, **counters} | ({} if self._velocity is None else {"velocity": self._velocity})

    def restore(self, state: dict[str, Any]) -> None:
        for name, tensor in self.state().items():
            tensor.copy_(state.get(name, tensor))

    def _descend(self, size: float) -> None:
        l2, momentum = self._training.l2, self._training.momentum
        if self._velocity is None:
            x, gradient = self._arrays
            x *= 1 - size * l2
            if not self._closed_form:  # which folds the step size in where it costs least
                gradient *= size
            x -= gradient
        else:
            x = self.model[: self.flat.parameters]
            self._velocity.lerp_(self._gradient.add_(x, alpha=l2), 1 - momentum)
            x.sub_(torch.mul(self._velocity, size, out=self._gradient))

    def _load(self, step: int) -> None:
        self._batches.load(step)
        self._latest, self._labels = step, self._batches.y

    def _loss(self) -> Tensor:
        """Dropout's masks depend on the step alone, so all candidates are judged under the same ones."""
        seed = int(self._seeds[self._latest])
        seed_globals(seed) if self.flat.is_plugin else generator_of(self.model.device).manual_seed(seed)
        x, y = (torch.from_numpy(array).to(self.model.device) for array in (self._batches.x, self._labels))
        return cross_entropy(self.flat.module(x), y)
