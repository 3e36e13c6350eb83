"""The local step."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

import torch
from torch import Tensor
from torch.nn.functional import cross_entropy

from agent.bundle import Bundle
from agent.catalogue import SCHEDULES
from agent.learning.batches import Batches
from agent.learning.data import Samples
from agent.learning.devices import generator_of, pick_device
from agent.learning.flat import FlatModel, lightest, views
from agent.learning.linear import Softmax, SoftmaxGradient
from agent.learning.schedules import Pace
from agent.streams import Draws


class Learner:
    """x ← x − α_k·(∇loss + l2·x), in place. With momentum m the step is v ← m·v + (1 − m)·that gradient."""

    def __init__(self, bundle: Bundle, shard: Samples) -> None:
        self._training = training = bundle.training
        self._pace = Pace(training.lr, training.l2, bundle.rounds)
        self._schedule = SCHEDULES.bind(training.schedule)
        self._batches = Batches(shard, bundle)
        self._seeds = Draws(lambda rng, n: rng.integers(2**63, size=n), bundle.seed, "dropout", bundle.id)
        self.flat = FlatModel(training.model, training.task, bundle.seed, pick_device(training.device, bundle.slot))
        self.model = self.flat.vector
        parameters = self.model[: self.flat.parameters]
        self._gradient = torch.zeros_like(parameters)
        self._velocity = torch.zeros_like(parameters) if training.momentum else None
        self._arrays = lightest(parameters), lightest(self._gradient)
        self._differentiate = self._choose_gradient()

    def step(self, k: int) -> None:
        size, steps = self._schedule(k, self._pace), self._training.local_steps
        for step in range(k * steps, (k + 1) * steps):
            self._batches.load(step)
            self._differentiate(step)
            self._descend(size)

    def loss(self, candidate: Tensor) -> float:
        """The loss of another model on the latest batch."""
        with torch.no_grad(), self.flat.holding(candidate):
            return float(self._loss())

    def state(self) -> dict[str, Any]:
        return {"model": self.model} | ({} if self._velocity is None else {"velocity": self._velocity})

    def restore(self, state: dict[str, Any]) -> None:
        for name, tensor in self.state().items():
            tensor.copy_(state.get(name, tensor))

    def _descend(self, size: float) -> None:
        l2, momentum = self._training.l2, self._training.momentum
        if self._velocity is None:
            x, gradient = self._arrays
            x *= 1 - size * l2
            gradient *= size
            x -= gradient
        else:
            x = self.model[: self.flat.parameters]
            self._velocity.lerp_(self._gradient.add_(x, alpha=l2), 1 - momentum)
            x.sub_(torch.mul(self._velocity, size, out=self._gradient))

    def _choose_gradient(self) -> Callable[[int], None]:
        if isinstance(self.flat.module, Softmax) and self.model.is_cpu:
            x, y = self._batches.x, self._batches.y
            closed_form = SoftmaxGradient(self.model, self._gradient, self._training.task.classes, len(y))
            return lambda step: closed_form(x, y)
        parameters = list(self.flat.module.parameters())
        for parameter, view in zip(parameters, views(self._gradient, parameters), strict=True):
            parameter.grad = view
        return self._autograd

    def _autograd(self, step: int) -> None:
        generator_of(self.model.device).manual_seed(int(self._seeds[step]))
        self._gradient.zero_()
        self._loss().backward()

    def _loss(self) -> Tensor:
        x, y = (torch.from_numpy(array).to(self.model.device) for array in (self._batches.x, self._batches.y))
        return cross_entropy(self.flat.module(x), y)
