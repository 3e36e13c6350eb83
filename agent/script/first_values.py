"""For a script that calls `mix` without `attach`: by then it has stepped, so its start must be noted beforehand."""

from collections.abc import Callable
from typing import Any
from weakref import WeakSet

import torch
from torch import Tensor, nn


class FirstValues:
    """Keeps what each trained parameter and each buffer held when its module was first called."""

    def __init__(self, on_training: Callable[[], None]) -> None:
        """`on_training` is called before any module's pass in training mode."""
        self._on_training = on_training
        self._values: dict[Tensor, Tensor] = {}
        self._seen = WeakSet[nn.Module]()
        self._handle = nn.modules.module.register_module_forward_pre_hook(self._note)

    def take(self) -> dict[Tensor, Tensor]:
        """Stop watching, and give what was noted."""
        self._handle.remove()
        values, self._values = self._values, {}
        return values

    def _note(self, module: nn.Module, inputs: Any) -> None:
        if torch.compiler.is_compiling():
            return
        if module not in self._seen:
            self._seen.update(module.modules())
            trained = (each for each in module.parameters() if each.requires_grad)
            for tensor in (*trained, *module.buffers()):
                if tensor not in self._values and not nn.parameter.is_lazy(tensor):
                    self._values[tensor] = tensor.detach().clone()
        if module.training and torch.is_grad_enabled():
            self._on_training()
