"""The local step."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor
from torch.nn.functional import cross_entropy

from agent.bundle import Bundle
from agent.catalogue import SCHEDULES
from agent.learning.data import Samples
from agent.learning.flat import FlatModel, lightest, views
from agent.learning.linear import Softmax, SoftmaxGradient
from agent.streams import Draws


class Batches:
    """Round k's batch, drawn uniformly with replacement into buffers that are used again."""

    def __init__(self, shard: Samples, bundle: Bundle) -> None:
        self._shard, self._task = shard, bundle.training.task
        size = bundle.training.batch_size
        self._draws = None
        if size and len(shard):
            self._draws = Draws(
                lambda rng, n: rng.integers(len(shard), size=(n, size)), bundle.seed, "batch", bundle.id
            )
        self._stored = shard[np.zeros(size, np.int64)] if size and len(shard) else shard
        self.x = torch.empty(self._stored.x.shape).numpy()  # torch aligns its buffers the same everywhere
        self.y = self._stored.y
        self._task.features(self._stored.x, self.x)

    def load(self, k: int) -> None:
        if not len(self.y):
            raise ValueError("This agent holds no data to train on. Use --holders all.")
        if self._draws is not None:
            rows = self._draws[k]
            self._shard.x.take(rows, axis=0, out=self._stored.x, mode="clip")  # "raise" would buffer
            self._shard.y.take(rows, out=self.y, mode="clip")
            self._task.features(self._stored.x, self.x)


class Learner:
    """x ← x − α_k·(∇loss + l2·x), in place."""

    def __init__(self, bundle: Bundle, shard: Samples) -> None:
        self._training, self._rounds = bundle.training, bundle.rounds
        self._schedule = SCHEDULES.bind(bundle.training.schedule)
        self._batches = Batches(shard, bundle)
        self.flat = FlatModel(bundle.training.model, bundle.training.task, bundle.seed)
        self.model = self.flat.vector
        self._parameters = self.model[: self.flat.parameters]
        self._gradient = torch.zeros_like(self._parameters)
        self._arrays = lightest(self._parameters), lightest(self._gradient)
        self._differentiate = self._choose_gradient()

    def step(self, k: int) -> None:
        size = self._training.lr * self._schedule(k, self._rounds)
        self._batches.load(k)
        self._differentiate(self._batches.x, self._batches.y)
        x, gradient = self._arrays
        x *= 1 - size * self._training.l2
        gradient *= size
        x -= gradient

    def loss(self, candidate: Tensor) -> float:
        """The loss of another model on the latest batch."""
        with torch.no_grad(), self.flat.holding(candidate):
            return float(self._loss(self._batches.x, self._batches.y))

    def state(self) -> dict[str, Any]:
        return {"model": self.model}

    def restore(self, state: dict[str, Any]) -> None:
        self.model.copy_(state.get("model", self.model))

    def _choose_gradient(self) -> Callable[[NDArray[np.float32], NDArray[np.int64]], None]:
        if isinstance(self.flat.module, Softmax):
            classes = self._training.task.classes
            return SoftmaxGradient(self.model, self._gradient, classes, len(self._batches.y))
        parameters = list(self.flat.module.parameters())
        for parameter, view in zip(parameters, views(self._gradient, parameters), strict=True):
            parameter.grad = view
        return self._autograd

    def _autograd(self, x: NDArray[np.float32], y: NDArray[np.int64]) -> None:
        self._gradient.zero_()
        self._loss(x, y).backward()

    def _loss(self, x: NDArray[np.float32], y: NDArray[np.int64]) -> Tensor:
        return cross_entropy(self.flat.module(torch.from_numpy(x)), torch.from_numpy(y))
