"""The registry of models, and the checks around a user's own."""

from typing import Any

from byzmesh.core import BadInput, Module
from byzmesh.core.plugins import Call, Contract, Registry, blamed


def _checked(call: Call, shape: list[int], classes: int) -> Module:
    import torch

    module = call.seeded(int(torch.randint(2**62, ())), shape, classes)
    if not isinstance(module, torch.nn.Module):
        raise call.wrong(module, "an nn.Module")
    advice = f"It is given batches of the shape (N, {', '.join(map(str, shape))}), and must return (N, {classes})."
    with torch.no_grad(), blamed("model", call.name, refusing=True, advice=advice):
        logits = module.cpu().float().eval()(torch.zeros(2, *shape))  # this also sizes lazy layers
    if tuple(getattr(logits, "shape", ())) != (2, classes):
        raise call.wrong(logits, f"logits of the shape {(2, classes)} for a batch of 2")
    if not any(parameter.requires_grad for parameter in module.parameters()):
        raise BadInput(f"The model {call.name} has no parameter to train. Keep its layers in attributes.")
    return module.train()


def _is_module(thing: Any) -> bool:
    return not callable(thing) or (not isinstance(thing, type) and hasattr(thing, "state_dict"))


MODELS = Registry("model", "byzmesh.learning.models", Contract(("shape", "classes"), _checked, is_ready=_is_module))
