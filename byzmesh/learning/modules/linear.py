"""Softmax regression, with the closed forms that make it fast."""

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor, nn

from byzmesh.learning.tasks.classification import log_probabilities

Floats = NDArray[np.float32]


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


def softmax_gradient(model: Floats, x: Floats, y: NDArray[np.int64], factor: float, out: Floats) -> None:
    """factor·∇W = factor·(P − Y)ᵀ·X/B. `model` and `out` are (..., P), `x` is (..., B, features), and `y` (..., B).

    It is in NumPy, since at this size torch's overhead dominates.
    """
    weight, bias = _layer(model, x.shape[-1])
    errors = weight @ x.swapaxes(-1, -2)  # a row for each class, so that every reduction over those runs along rows
    errors += bias[..., None]
    errors -= np.maximum.reduce(errors, axis=-2, keepdims=True)
    np.exp(errors, out=errors)
    errors /= np.add.reduce(errors, axis=-2, keepdims=True)
    errors -= np.arange(bias.shape[-1])[:, None] == y[..., None, :]
    errors *= factor / y.shape[-1]
    weight_gradient, bias_gradient = _layer(out, x.shape[-1])
    np.matmul(errors, x, out=weight_gradient)
    np.add.reduce(errors, axis=-1, out=bias_gradient)


def softmax_loss(model: Floats, x: Floats, y: NDArray[np.int64]) -> float:
    """The mean cross entropy of one flat model on a batch."""
    weight, bias = _layer(model, x.shape[-1])
    return -float(log_probabilities(x @ weight.T + bias)[np.arange(len(y)), y].mean())


def _layer(flat: Floats, features: int) -> tuple[Floats, Floats]:
    """Views of the weight and the bias."""
    classes = flat.shape[-1] // (features + 1)
    return flat[..., :-classes].reshape(*flat.shape[:-1], classes, features), flat[..., -classes:]
