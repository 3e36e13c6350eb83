"""The size of a user's own model, found by building it."""

from typing import Any

import torch
from torch import Tensor, nn

from byzmesh.core.plugins import Choice
from byzmesh.data.dataset import Task
from byzmesh.learning.criteria import main_output
from byzmesh.learning.flat import FlatModel
from byzmesh.learning.models import Size
from byzmesh.learning.passing import blank_batch
from byzmesh.learning.tensors import entries_of, is_dense

_found: dict[str, Size] = {}


def probe(model: Choice, task: Task) -> Size:
    """For a run that was stored without a size: build the model once, and measure it with a batch of two."""
    if (key := repr((model, task.shape, task.classes))) not in _found:
        _found[key] = measure(FlatModel(model, task, seed=0), blank_batch(task), 2)
    return _found[key]


def measure(flat: FlatModel, inputs: Any, samples: int) -> Size:
    """By a pass over this batch of so many samples. It leaves hooks in the module."""
    activations, products, least_batch = 0, 0, 1

    def note(layer: nn.Module, inputs: object, output: object) -> None:
        nonlocal activations, products, least_batch
        if isinstance(output, Tensor) and is_dense(output) and output.dim() > 1 and output.numel():
            activations += output[0].numel()
            places = output[0].numel() // output.shape[-1 if isinstance(layer, nn.Linear | nn.Embedding) else 1]
            products += places * sum(parameter.numel() for parameter in layer.parameters(recurse=False))
            if "BatchNorm" in type(layer).__name__ and places == 1:
                least_batch = 2

    for layer in flat.module.modules():
        if not isinstance(layer, torch.jit.ScriptModule):  # those take no hooks
            layer.register_forward_hook(note)
    with torch.no_grad(), torch.random.fork_rng([]):
        flat.module.eval()
        output = main_output(flat.output(inputs))
    entries = len(flat.vector)
    fixed = sum(part.numel() for each in flat.fixed.values() for part in entries_of(each))
    outputs = 0 if output is None else output.numel() // samples
    statistics = entries - flat.parameters
    return Size(entries, activations, max(products, entries), False, least_batch, statistics, fixed, outputs)
