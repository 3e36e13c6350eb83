"""A local step by plain SGD on the flat vector."""

from collections.abc import Callable
from typing import Any

import torch
from torch import Tensor

from byzmesh.core import as_array
from byzmesh.learning.config import Training


class FlatSGD:
    """x ← x − α·(∇loss + l2·x), in place. With momentum m the step is v ← m·v + (1 − m)·that gradient."""

    def __init__(
        self, parameters: Tensor, gradient: Tensor, backward: Callable[[float], None], training: Training
    ) -> None:
        """`backward(c)` puts c·∇loss into the gradient: a closed form can fold c in where that costs least."""
        self._parameters, self._gradient, self._backward = parameters, gradient, backward
        self._l2, self._momentum = training.step.l2, training.step.momentum
        self._arrays = as_array(parameters), as_array(gradient)
        self._state = {"velocity": torch.zeros_like(parameters)} if self._momentum else {}

    def step(self, size: float) -> None:
        """On the batch that is loaded."""
        if self._momentum:
            self._backward(1.0)
            velocity = self._state["velocity"]
            velocity.lerp_(self._gradient.add_(self._parameters, alpha=self._l2), 1 - self._momentum)
            self._parameters.sub_(torch.mul(velocity, size, out=self._gradient))
        else:
            self._backward(size)
            x, gradient = self._arrays
            x *= 1 - size * self._l2
            x -= gradient

    def state(self) -> dict[str, Any]:
        """What a checkpoint must hold."""
        return self._state

    def restore(self, state: dict[str, Any]) -> None:
        """Take over what a checkpoint holds of `state()`."""
        for name, tensor in self._state.items():
            tensor.copy_(state.get(name, tensor))

    def evaluated_vector(self) -> None:
        """The model is evaluated as it is."""
