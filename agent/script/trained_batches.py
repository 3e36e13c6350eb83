"""See which batches a script's gradients come from."""

import sys
import warnings
from collections.abc import Callable
from contextlib import suppress
from functools import partial
from typing import Any

import torch
from torch import Tensor, nn
from torch.utils.hooks import unserializable_hook

from byzmesh.learning.tensors import is_dense


class TrainedBatches:
    """A batch is the input of a module, if no trained layer has made it, and a gradient reaches the module's output."""

    def __init__(self, on_batch: Callable[[int, Tensor, int], None]) -> None:
        """`on_batch` gets the number of the backward pass, the rows that have a gradient, and the batch's size."""
        self._on_batch, self._is_watching = on_batch, True
        warnings.filterwarnings("ignore", r"Using `torch.compile\(module\)` when there are global hooks")
        self._handle = nn.modules.module.register_module_forward_hook(self._after_forward)

    def stop(self) -> None:
        """If anything has been compiled, the hook stays, since torch would compile it all again without."""
        self._is_watching = False
        if not any(getattr(sys.modules.get("torch._dynamo.utils"), "counters", {}).values()):
            self._handle.remove()

    def _after_forward(self, module: nn.Module, inputs: tuple[Any, ...], output: Any) -> None:
        if torch.compiler.is_compiling() or not (self._is_watching and inputs) or torch._C._is_tracing():
            return
        batch = inputs[0]
        if type(output) is tuple and output:  # as an LSTM's is
            output = output[0]
        if not (_has_rows(batch) and _has_rows(output)) or not batch.is_leaf or not output.requires_grad:
            return
        if len(batch) == len(output) and not (batch.is_cuda and torch.cuda.is_current_stream_capturing()):
            output.register_hook(unserializable_hook(partial(self._on_gradient, batch.detach())))

    def _on_gradient(self, batch: Tensor, gradient: Tensor | None) -> None:
        if not (self._is_watching and gradient is not None and is_dense(gradient)):
            return
        with suppress(RuntimeError):  # under vmap, a tensor has no values to read
            trained = gradient.reshape(len(batch), -1).any(1).to(batch.device)
            if trained.any():
                self._on_batch(torch._C._current_graph_task_id(), batch[trained], len(batch))


def _has_rows(value: Any) -> bool:
    return (
        isinstance(value, Tensor) and is_dense(value) and not value.is_nested and value.ndim > 0 and value.numel() > 0
    )
