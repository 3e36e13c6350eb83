"""An agent's model on its shard: local steps, gradients and losses."""

import math
from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np
import torch
from torch import Tensor

from byzmesh.core import Array, Logbook, PluginFailed, as_tensor, magnitude, shared
from byzmesh.core.devices import generator_of, pick_device
from byzmesh.core.plugins import seed_globals
from byzmesh.core.streams import Draws
from byzmesh.data.dataset import Samples
from byzmesh.learning.batches import Batches
from byzmesh.learning.config import Training
from byzmesh.learning.flat import FlatModel, views
from byzmesh.learning.modules.linear import Softmax, SoftmaxGradient
from byzmesh.learning.schedules import ScheduleContext
from byzmesh.learning.schedules.registry import SCHEDULES
from byzmesh.learning.sgd import SGD
from byzmesh.learning.tasks import classification


class Learner:
    """Every batch follows from the round, and from how often that round has asked for one (`repeat`).

    Without data, as an attacker may be, the model stays as it is, and every loss and gradient is 0.
    """

    def __init__(
        self, training: Training, shard: Samples, seed: int, agent: int, rounds: int, log: Logbook, slot: int = 0
    ) -> None:
        self._training, self._log, self._has_data = training, log, len(shard) > 0
        self._schedule = SCHEDULES.bind(training.schedule)
        self._context = ScheduleContext(training.lr, training.l2, rounds)
        self._seeds = Draws(lambda rng, n: rng.integers(2**63, size=n), seed, "dropout", agent)
        self.flat = FlatModel(training.model, training.task, seed, pick_device(training.device, slot))
        self.model, self.parameters = self.flat.vector, self.flat.parameters
        self.relabel: Callable[[Any, int], Any] | None = None
        """What an attacker does to the labels that it trains on."""
        closed = isinstance(self.flat.module, Softmax) and self.model.is_cpu
        self._batches = Batches(shard, training, seed, agent, sharing=closed)
        make = partial(torch.zeros_like, self.model[: self.parameters])
        self._gradient = shared(("gradient", self.parameters), make) if closed else make()
        self._optimizer = SGD(self.model[: self.parameters], self._gradient, training.l2, training.momentum)
        self._round, self._labels = -1, self._batches.y
        self._closed_form: SoftmaxGradient | None = None
        if closed:
            self._closed_form = SoftmaxGradient(self.model, self._gradient, training.task.classes, len(self._labels))
        else:
            for parameter, view in zip(self.flat.trained, views(self._gradient, self.flat.trained), strict=True):
                parameter.grad = view

    def step_size(self, k: int) -> float:
        """α_k, by the schedule."""
        size: float = self._schedule(k, self._context)
        return size

    def step(self, k: int, repeat: int = 0) -> None:
        """Take round k's local steps."""
        size = self.step_size(k)
        for step in range(self._training.local_steps * self._has_data):
            self._load(k, step, repeat)
            self._optimizer.step(size, self._backward)

    def gradient(self, k: int, repeat: int = 0) -> Tensor:
        """A new vector: ∇loss + l2·x on one batch, with zeros for BatchNorm's statistics."""
        gradient = torch.zeros_like(self.model)
        if self._has_data:
            self._load(k, 0, repeat)
            self._backward(1.0)
            gradient[: self.parameters] = self._gradient.add_(self.model[: self.parameters], alpha=self._training.l2)
        return gradient

    def loss(self, candidate: Array, k: int) -> float:
        """The loss of another model on round k's latest batch."""
        if len(candidate) != len(self.model):
            raise PluginFailed("The rule asked for the loss of a value that is not a model. Use another --rule.")
        if not self._has_data:
            return 0.0
        if k != self._round:
            self._load(k, self._training.local_steps - 1, 0)
        if self._closed_form:
            self._batches.load(*self._batch)
            return self._closed_form.loss(candidate, self._batches.x, self._labels)
        with torch.no_grad(), self.flat.holding(as_tensor(candidate)), self.flat.blamed():
            return float(self._loss())

    def state(self) -> dict[str, Any]:
        """The live tensors that a checkpoint must hold."""
        counters = {f"counter/{name}": buffer for name, buffer in self.flat.counters.items()}
        return {"model": self.model, **counters, **self._optimizer.state}

    def restore(self, state: dict[str, Any]) -> None:
        """Take over what a checkpoint holds of `state()`."""
        for name, tensor in self.state().items():
            tensor.copy_(state.get(name, tensor))

    def _load(self, k: int, step: int, repeat: int) -> None:
        self._round, self._batch = k, (k * self._training.local_steps + step, repeat)
        self._batches.load(*self._batch)
        self._labels = self._batches.y

    def _backward(self, factor: float) -> None:
        if self.relabel:
            self._labels = np.asarray(self.relabel(self._labels.copy(), self._training.task.classes), np.int64)
        if self._closed_form:
            self._closed_form(self._batches.x, self._labels, factor)
            return
        self._gradient.zero_()
        with self.flat.blamed():
            self._loss().backward()
        if self.flat.is_plugin and not math.isfinite(self._gradient.sum()):
            largest = magnitude(self.model[: self.parameters])
            self._log.check_finite(f"The model {self._training.model.name}", self._round, largest, self._gradient)
        self._gradient.mul_(factor)

    def _loss(self) -> Tensor:
        """Dropout's masks depend on the batch alone, so all candidates are compared under the same ones."""
        seed = int(self._seeds.at(*self._batch))
        seed_globals(seed) if self.flat.is_plugin else generator_of(self.model.device).manual_seed(seed)
        x, y = (torch.from_numpy(array).to(self.model.device) for array in (self._batches.x, self._labels))
        return classification.loss(self.flat.module(x), y)
