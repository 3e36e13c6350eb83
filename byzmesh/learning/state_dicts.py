"""What a user's state_dicts hold beside the flat vector: for checkpoints, and for the model that `--init` gives."""

import io
from collections.abc import Mapping
from contextlib import suppress
from typing import Any

import numpy as np
import torch
from torch import nn

from byzmesh.core import Array, PluginFailed, as_tensor, flattened
from byzmesh.core.files import Arrays

GIVEN = "given"
_FIXED = "fixed/"
States = dict[str, dict[str, Any]]
"""Some entries of each state_dict, under `model` and `loss`."""


def extra_state(modules: Mapping[str, nn.Module]) -> States:
    """What is neither a parameter nor a buffer, as far as a checkpoint can hold it."""
    found: States = {}
    for owner, module in modules.items():
        names = {name for name, _ in module.named_parameters(remove_duplicate=False)}
        names |= {name for name, _ in module.named_buffers(remove_duplicate=False)}
        for key, value in module.state_dict().items():
            if key not in names:
                with suppress(PluginFailed, TypeError):  # a quantized tensor has no array
                    flattened({key: value})
                    found.setdefault(owner, {})[key] = value
    return found


def load_states(modules: Mapping[str, nn.Module], states: States) -> None:
    """Through each module's own load_state_dict()."""
    for owner, entries in states.items():
        whole = modules[owner].state_dict()
        whole.update(entries)
        modules[owner].load_state_dict(whole, strict=False)


def packed(states: States) -> Arrays:
    """For the file of a starting model. Sparse and quantized tensors stay as small as they are."""
    if not states:
        return {}
    torch.save(states, content := io.BytesIO())
    return {GIVEN: np.frombuffer(content.getvalue(), np.uint8)}


def unpacked(start: Mapping[str, Array]) -> States:
    """What was `packed`. Up to version 0.2.0, a starting model had an array for each frozen tensor instead."""
    if GIVEN in start:
        states: States = torch.load(io.BytesIO(start[GIVEN].tobytes()), weights_only=True)
        return states
    fixed = {name.removeprefix(_FIXED): as_tensor(each) for name, each in start.items() if name.startswith(_FIXED)}
    return {"model": fixed} if fixed else {}
