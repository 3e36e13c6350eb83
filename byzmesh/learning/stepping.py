"""A local step by plain SGD on the flat vector."""

from collections.abc import Callable
from typing import Any

from byzmesh.core import Array, as_tensor, namespace
from byzmesh.learning.config import Training


class FlatSGD:
    """x ← x − α·(∇loss + l2·x), in place. With momentum m the step is v ← m·v + (1 − m)·that gradient."""

    def __init__(self, x: Array, gradient: Array, backward: Callable[[float], None], training: Training) -> None:
        """`backward(c)` puts c·∇loss into the gradient: a closed form can fold c in where that costs least."""
        self._x, self._gradient, self._backward = x, gradient, backward
        self._l2, self._momentum = training.step.l2, training.step.momentum
        self._velocity = namespace(x).zeros_like(x) if self._momentum else None

    def step(self, size: float) -> None:
        """On the batch that is loaded."""
        x, gradient, velocity = self._x, self._gradient, self._velocity
        if velocity is None:
            self._backward(size)
            x *= 1 - size * self._l2
        else:
            self._backward(1 - self._momentum)
            velocity *= self._momentum
            velocity += gradient
            velocity += namespace(x).multiply(x, (1 - self._momentum) * self._l2, out=gradient)
            namespace(x).multiply(velocity, size, out=gradient)
        x -= gradient

    def state(self) -> dict[str, Any]:
        """What a checkpoint must hold."""
        return {} if self._velocity is None else {"velocity": as_tensor(self._velocity)}

    def restore(self, state: dict[str, Any]) -> None:
        """Take over what a checkpoint holds of `state()`."""
        for name, tensor in self.state().items():
            tensor.copy_(as_tensor(state.get(name, tensor)))

    def evaluated_vector(self) -> None:
        """The model is evaluated as it is."""
