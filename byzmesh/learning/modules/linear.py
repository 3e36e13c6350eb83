"""Softmax regression, with the closed forms that make it fast."""

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor, nn

from byzmesh.core import Array, as_array
from byzmesh.learning.tasks.classification import log_probabilities


class Softmax(nn.Linear):
    """Its state_dict loads into a plain nn.Linear."""

    def reset_parameters(self) -> None:
        """Start from zeros."""
        nn.init.zeros_(self.weight)
        nn.init.zeros_(self.bias)

    def forward(self, input: Tensor) -> Tensor:
        """The logits of flattened samples."""
        return super().forward(input.flatten(1))

    def stacked(self, vectors: Tensor) -> tuple[Tensor, Tensor]:
        """The weight and bias of one wide layer that gives the logits of many flat models at once."""
        weights, biases = torch.split(vectors, [self.weight.numel(), self.out_features], dim=1)
        return weights.reshape(-1, self.in_features), biases.reshape(-1)


class SoftmaxGradient:
    """∇W = (P − Y)ᵀ·A/B, in NumPy on the tensors' own memory: at this size torch's overhead dominates."""

    def __init__(self, model: Tensor, gradient: Tensor, classes: int, batch: int) -> None:
        self._weight, self._bias = _views(model, classes)
        self._weight_gradient, self._bias_gradient = _views(gradient, classes)
        self._errors = np.empty((classes, batch), np.float32)  # this way round, every reduction runs along rows
        self._per_sample, self._bias_column = np.empty(batch, np.float32), self._bias[:, None]
        self._over_classes, self._over_samples = np.ones(classes, np.float32), np.ones(batch, np.float32)
        self._one_hot, self._targets = np.eye(classes, dtype=np.float32), np.empty_like(self._errors)

    def __call__(self, x: NDArray[np.float32], y: NDArray[np.int64], factor: float = 1.0) -> None:
        """The gradient, times `factor`."""
        x, errors, per_sample = x.reshape(len(x), -1), self._errors, self._per_sample
        self._weight.dot(x.T, errors)
        errors += self._bias_column
        errors -= np.maximum.reduce(errors, axis=0, out=per_sample)
        np.exp(errors, errors)
        errors /= self._over_classes.dot(errors, per_sample)
        errors -= self._one_hot.take(y, axis=1, out=self._targets, mode="clip")
        errors *= factor / len(x)
        errors.dot(x, self._weight_gradient)
        errors.dot(self._over_samples, self._bias_gradient)

    def loss(self, model: Array, x: NDArray[np.float32], y: NDArray[np.int64]) -> float:
        """The mean cross entropy of any flat model on this batch."""
        weight, bias = _views(model, len(self._bias))
        return -float(log_probabilities(x.reshape(len(x), -1) @ weight.T + bias)[np.arange(len(y)), y].mean())


def _views(vector: Array, classes: int) -> tuple[NDArray[np.float32], NDArray[np.float32]]:
    flat = as_array(vector)
    return flat[:-classes].reshape(classes, -1), flat[-classes:]
