"""Make a run's module and its loss, the same in every process."""

from collections.abc import Callable
from operator import is_
from typing import Any, NamedTuple

import torch
from torch import Tensor, nn

from byzmesh.core.plugins import Choice, blamed, own_random_state, seed_globals
from byzmesh.core.streams import stream
from byzmesh.data.dataset import Task
from byzmesh.learning.config import Wiring
from byzmesh.learning.models.registry import MODELS
from byzmesh.learning.modes import to_training
from byzmesh.learning.passing import blank_batch, forward
from byzmesh.learning.tasks.registry import LOSSES
from byzmesh.learning.tensors import are_equal


class OwnLoss(NamedTuple):
    """A user's loss."""

    function: Callable[[Any, Tensor], Tensor]
    module: nn.Module | None
    """If it was given as one."""


class Built(NamedTuple):
    """All that is trained."""

    module: nn.Module
    loss: OwnLoss | None
    """If that is a module."""
    root: nn.Module
    """The model, or a container of both."""

    @property
    def parts(self) -> dict[str, nn.Module]:
        """Under `model`, and perhaps `loss`."""
        return {"model": self.module} if self.root is self.module else dict(self.root.named_children())


Load = Callable[[Built], None]


def build(
    model: Choice,
    loss: Choice | None,
    task: Task,
    seed: int,
    wiring: Wiring,
    device: str = "cpu",
    load: Load | None = None,
) -> Built:
    """Make it on the CPU, `load` a state into it, and call train(). `device` is where the caller will move it."""
    built = as_made(model, loss, task, seed, wiring, device)
    with torch.no_grad(), blamed("model", model.name, refusing=True):
        if load:
            load(built)
        to_training(built.root, wiring.in_eval)
    return built


def as_made(model: Choice, loss: Choice | None, task: Task, seed: int, wiring: Wiring, device: str = "cpu") -> Built:
    """With every layer in the mode that the user's code left it in, or in training mode if some were lazy."""
    with torch.random.fork_rng(devices=[]):
        torch.default_generator.manual_seed(int(stream(seed, "init").integers(2**63)))
        module: nn.Module = MODELS.bind(model)(task.shape, task.classes)
        if MODELS.is_plugin(model.name):
            with torch.no_grad(), blamed("model", model.name, refusing=True):
                module = module.cpu().float() if wiring.as_float32 else module.cpu()
                if wiring.lazy:
                    _materialize(module, task, wiring, device)
                    module.train()
    if not (loss and wiring.loss_module):
        return Built(module, None, module)
    own = own_loss(loss, seed)
    assert own.module is not None
    return Built(module, own, nn.ModuleDict({"model": module, "loss": own.module.cpu()}))


def own_loss(loss: Choice, seed: int) -> OwnLoss:
    """A new copy. Any parameters of its own follow from the seed."""
    with own_random_state():
        seed_globals(int(stream(seed, "loss").integers(2**63)))
        function = LOSSES.bind(loss)
    return OwnLoss(function, getattr(getattr(function, "func", None), "loss_module", None))


def _materialize(module: nn.Module, task: Task, wiring: Wiring, device: str) -> None:
    """Lazy layers take their shapes from a pass. A tensor that this pass caches would not follow `module.to`."""
    before = set[Tensor]()

    def noted(tensor: Tensor) -> Tensor:
        before.add(tensor)
        return tensor

    _map_attributes(module, noted)
    module.eval()
    forward(module, wiring.passing, blank_batch(task))
    before.update(module.parameters(), module.buffers())
    _map_attributes(module, lambda tensor: tensor if tensor in before else tensor.to(device))


def _map_attributes(module: nn.Module, change: Callable[[Tensor], Tensor]) -> None:
    """Replace the tensors that its layers hold, by themselves or in plain dicts, lists and tuples."""
    seen = set[int]()

    def mapped(value: Any) -> Any:
        if isinstance(value, Tensor):
            return change(value)
        if type(value) is tuple:
            return value if all(map(is_, items := tuple(map(mapped, value)), value)) else items
        if isinstance(value, dict | list) and id(value) not in seen:
            seen.add(id(value))
            for key, old in list(value.items() if isinstance(value, dict) else enumerate(value)):
                if (new := mapped(old)) is not old:
                    value[key] = new
        return value

    for layer in module.modules():
        mapped(vars(layer))


def untrained(module: nn.Module) -> dict[str, Tensor]:
    """Its buffers, and then its frozen parameters."""
    frozen = {name: parameter for name, parameter in module.named_parameters() if not parameter.requires_grad}
    return {**dict(module.named_buffers()), **frozen}


def changed_by_noise(module: nn.Module, task: Task, device: str) -> list[str]:
    """The buffers that a made-up training batch changes, which is how runs without a trial tell them."""
    if not (before := {name: buffer.clone() for name, buffer in module.named_buffers()}):
        return []
    with torch.no_grad(), own_random_state():
        seed_globals(0)
        module(torch.rand(2, *task.shape).to(device))
        after = {name: buffer for name, buffer in module.named_buffers() if name in before}
        changed = {name: buffer for name, buffer in after.items() if not are_equal(buffer, before[name])}
        for name, buffer in changed.items():
            buffer.copy_(before[name])
    return list(changed)


def numbers_of(module: nn.Module) -> dict[str, float]:
    """The attributes of all its layers that are plain numbers."""
    held = (
        (f"{prefix}.{key}".lstrip("."), key, value)
        for prefix, layer in module.named_modules()
        for key, value in vars(layer).items()
    )
    return {name: value for name, key, value in held if isinstance(value, int | float) and key != "training"}
