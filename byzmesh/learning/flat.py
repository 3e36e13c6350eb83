"""A module whose parameters and running statistics are views into one flat vector."""

from collections.abc import Iterator
from contextlib import contextmanager, nullcontext
from functools import partial

import torch
from torch import Tensor, nn

from byzmesh.core.plugins import Choice, blamed, own_random_state, seed_globals
from byzmesh.core.streams import stream
from byzmesh.data.dataset import Task
from byzmesh.learning.models.registry import MODELS


class FlatModel:
    """`vector` holds the trained parameters and then the running statistics. All else stays local."""

    def __init__(self, model: Choice, task: Task, seed: int, device: str = "cpu") -> None:
        with torch.random.fork_rng(devices=[]):
            torch.default_generator.manual_seed(int(stream(seed, "init").integers(2**63)))
            self.module: nn.Module = MODELS.bind(model)(task.shape, task.classes).to(device)
        self.is_plugin = MODELS.is_plugin(model.name)
        self.blamed = partial(blamed, "model", model.name) if self.is_plugin else nullcontext
        self.trained = [parameter for parameter in self.module.parameters() if parameter.requires_grad]
        with self.blamed():
            changing = _changing(self.module, task, device) if self.is_plugin else {}
        floats = {name: buffer for name, buffer in self.module.named_buffers() if buffer.is_floating_point()}
        shared = {name: buffer for name, buffer in floats.items() if "running_" in name or name in changing}
        self.counters = {name: buffer for name, buffer in changing.items() if name not in shared}
        """What else a user's model changes as it trains. It does not travel, but a checkpoint holds it."""
        tensors = [*self.trained, *shared.values()]
        self.parameters = sum(parameter.numel() for parameter in self.trained)
        self.vector = torch.cat([tensor.detach().flatten() for tensor in tensors])
        for tensor, view in zip(tensors, views(self.vector, tensors), strict=True):
            tensor.data = view
        variances = [buffer for name, buffer in self.module.named_buffers() if name.endswith("running_var")]
        spans = [torch.arange(each.numel(), device=device) + each.storage_offset() for each in variances]
        self._variances = torch.cat(spans) if spans else None

    def mend_statistics(self, own: Tensor, received: Tensor, is_model: bool) -> None:
        """Undo what can only be forged in BatchNorm's statistics, and would give NaN under any rule.

        In a model that is a negative variance. A gradient, and what is made of gradients, has no statistics at all.
        """
        if is_model and self._variances is not None:
            variances = received[:, self._variances]
            received[:, self._variances] = variances.where(variances >= 0, own[self._variances])
        elif not is_model and not own[self.parameters :].any():
            received[:, self.parameters :] = 0

    @contextmanager
    def holding(self, candidate: Tensor) -> Iterator[nn.Module]:
        """The module with another vector in it, for a moment."""
        own, memory = self.vector.clone(), self.vector.data  # through .data, this does not pass for a rule's own write
        try:
            memory.copy_(candidate)
            yield self.module
        finally:
            memory.copy_(own)


def _changing(module: nn.Module, task: Task, device: str) -> dict[str, Tensor]:
    """The buffers that a training batch changes. The others are constants, which no attacker should get to move."""
    if not (before := {name: buffer.clone() for name, buffer in module.named_buffers()}):
        return {}
    with torch.no_grad(), own_random_state():
        seed_globals(0)
        module(torch.rand(2, *task.shape).to(device))
        changed = {name: b for name, b in module.named_buffers() if name in before and not b.equal(before[name])}
        return {name: buffer.copy_(before[name]) for name, buffer in changed.items()}


def views(vector: Tensor, like: list[Tensor] | list[nn.Parameter]) -> list[Tensor]:
    """Consecutive stretches of a vector, in the shapes of these tensors."""
    parts = torch.split(vector, [tensor.numel() for tensor in like])
    return [part.view(tensor.shape) for part, tensor in zip(parts, like, strict=True)]
