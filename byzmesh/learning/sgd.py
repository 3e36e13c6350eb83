"""The optimizer. It does without torch.optim, which would cost every agent 120 MB."""

from collections.abc import Callable

import torch
from torch import Tensor

from byzmesh.core import as_array


class SGD:
    """x ← x − α·(∇loss + l2·x), in place. With momentum m the step is v ← m·v + (1 − m)·that gradient."""

    def __init__(self, parameters: Tensor, gradient: Tensor, l2: float, momentum: float) -> None:
        self._parameters, self._gradient, self._l2, self._momentum = parameters, gradient, l2, momentum
        self._arrays = as_array(parameters), as_array(gradient)
        self.state = {"velocity": torch.zeros_like(parameters)} if momentum else {}
        """What a checkpoint must hold."""

    def step(self, size: float, backward: Callable[[float], None]) -> None:
        """`backward(c)` puts c·∇loss into the gradient: a closed form can fold c in where that costs least."""
        if self._momentum:
            backward(1.0)
            velocity = self.state["velocity"]
            velocity.lerp_(self._gradient.add_(self._parameters, alpha=self._l2), 1 - self._momentum)
            self._parameters.sub_(torch.mul(velocity, size, out=self._gradient))
        else:
            backward(size)
            x, gradient = self._arrays
            x *= 1 - size * self._l2
            x -= gradient
