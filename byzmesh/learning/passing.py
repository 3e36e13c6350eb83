"""How a batch's inputs reach a model."""

import copy
from collections.abc import Mapping
from typing import Any

import torch
from torch import Tensor, nn

from byzmesh.core import PluginFailed
from byzmesh.core.nested import mapped
from byzmesh.data.dataset import Samples, Task
from byzmesh.data.inputs import MASKS, fields_of, says_nothing
from byzmesh.learning.config import Passing


def inputs_of(task: Task, stored: Any) -> Any:
    """Stored features as a tensor, or as a tuple or a dict of them. What a `collate_fn` made stays as it is."""
    if task.collated:
        return stored
    if task.inputs:
        return _arranged({name: torch.from_numpy(array.copy()) for name, array in fields_of(stored).items()})
    return torch.from_numpy(task.features(stored))


def batch_of(samples: Samples, task: Task, seed: int = 0) -> tuple[Any, Tensor]:
    """The inputs and the targets, on the CPU."""
    loaded = samples.loaded(seed)
    return inputs_of(task, loaded.x), torch.tensor(loaded.y)


def blank_batch(task: Task) -> Any:
    """The inputs of two samples of zeros. There is none of what a `collate_fn` makes."""
    if task.inputs:
        return _arranged({each.name: torch.zeros(2, *each.shape, dtype=_type(each.dtype)) for each in task.inputs})
    return torch.zeros(2, *task.shape, dtype=_type(task.dtype))


def on_device(inputs: Any, device: Any) -> Any:
    """A copy, which the model may change as it likes."""

    def moved(leaf: Any) -> Any:
        if isinstance(leaf, Tensor):
            return leaf.to(device, copy=True)
        return copy.deepcopy(leaf).to(device) if hasattr(leaf, "to") else copy.deepcopy(leaf)

    return mapped(moved, inputs)


def forward(module: nn.Module, passing: Passing, inputs: Any) -> Any:
    """The module's output."""
    if passing.way == "whole":
        return module(inputs)
    if passing.way == "in order":
        return module(*inputs)
    if not isinstance(inputs, Mapping):
        return module(**{name: getattr(inputs, name) for name in passing.names})
    for name in MASKS.keys() & inputs.keys() - set(passing.names):
        if not says_nothing(name, inputs[name]):
            advice = f"Give its forward an argument of that name, or leave {name} out of the samples."
            raise PluginFailed(f"The samples need their {name}, and the model takes none. {advice}")
    taken = {name: inputs[name] for name in passing.names if name in inputs}
    return module(**taken) if passing.way == "by name" else module(*taken.values())


def _arranged(tensors: dict[str, Tensor]) -> Any:
    return tuple(tensors.values()) if all(map(str.isdigit, tensors)) else tensors


def _type(name: str) -> torch.dtype:
    dtype: torch.dtype = getattr(torch, name)
    return dtype
