"""The size of a user's own model, found by building it."""

import torch
from torch import Tensor, nn

from byzmesh.core.plugins import Choice
from byzmesh.data.dataset import Task
from byzmesh.learning.flat import FlatModel
from byzmesh.learning.models import Size

_found: dict[str, Size] = {}


def probe(model: Choice, task: Task) -> Size:
    """Build the model once, and measure it with a batch of two."""
    if (key := repr((model, task.shape, task.classes))) not in _found:
        _found[key] = _measure(FlatModel(model, task, seed=0), task)
    return _found[key]


def _measure(flat: FlatModel, task: Task) -> Size:
    activations, products, least_batch = 0, 0, 1

    def note(layer: nn.Module, inputs: object, output: object) -> None:
        nonlocal activations, products, least_batch
        if isinstance(output, Tensor) and output.dim() > 1:
            activations += output[0].numel()
            places = output[0].numel() // output.shape[1]
            products += places * sum(parameter.numel() for parameter in layer.parameters(recurse=False))
            if "BatchNorm" in type(layer).__name__ and places == 1:
                least_batch = 2

    for layer in flat.module.modules():
        if not isinstance(layer, torch.jit.ScriptModule):  # those take no hooks
            layer.register_forward_hook(note)
    with torch.no_grad(), torch.random.fork_rng([]):
        flat.module.eval()(torch.zeros(2, *task.shape))
    entries = len(flat.vector)
    return Size(entries, activations, max(products, entries), False, least_batch, entries - flat.parameters)
