"""A module's way from training to evaluation and back, through its own `train` and `eval`."""

import copy
from collections.abc import Collection, Iterable, Iterator
from operator import is_
from typing import Any

from torch import Tensor, nn

from byzmesh.learning.tensors import are_equal, is_dense


def held_in_eval(module: nn.Module, name: str = "") -> Iterator[str]:
    """Of a module as it was made: the layers that are in eval() and are to stay so.

    The outermost one in eval() decides. If it has something to train, as a pretrained model has, all of it trains.
    So do layers without parameters beside it, such as a dropout that was taken from the same model.
    """
    if module.training:
        has_pretrained = any(not child.training and _has_something_to_train(child) for child in module.children())
        for key, child in module.named_children():
            if child.training or list(child.parameters()) or not has_pretrained:
                yield from held_in_eval(child, f"{name}.{key}".lstrip("."))
    elif not _has_something_to_train(module):
        yield from (key for key, layer in module.named_modules(prefix=name) if not layer.training)


def to_training(module: nn.Module, in_eval: Collection[str]) -> None:
    """train(), and then eval() for the layers of these names."""
    module.train()
    for name, layer in module.named_modules() if in_eval else ():
        if layer.training == (name in in_eval):
            layer.train(name not in in_eval)


class TrainingForm:
    """A module's attributes and constants as they are in training.

    eval() may fold weights into one another, and a pass after it may cache what it derives. train() need not undo
    that to the bit, and cannot where the weights were not finite. So this puts all of it back.
    """

    def __init__(self, module: nn.Module, changing: Iterable[Tensor]) -> None:
        """The values of the `changing` tensors are none of its concern."""
        self._containers: list[tuple[Any, Any]] = []
        self._tensors: list[tuple[Tensor, Tensor]] = []
        self._seen = set(map(id, changing))
        for layer in module.modules():
            self._note(vars(layer))
        for tensor in (*module.parameters(), *module.buffers()):  # a scripted module keeps them elsewhere
            self._note(tensor)

    def has_other_constants(self) -> bool:
        """Whether any tensor has changed."""
        return not all(are_equal(tensor, value) for tensor, value in self._tensors)

    def put_back(self) -> None:
        """Whatever has changed."""
        for container, content in self._containers:
            if len(container) != len(content) or not all(map(is_, _items(container), _items(content))):
                container.clear()
                container.extend(content) if isinstance(container, list) else container.update(content)
        for tensor, value in self._tensors:
            if not are_equal(tensor, value):
                tensor.data = value.clone()

    def _note(self, value: Any) -> None:
        if not isinstance(value, Tensor | dict | list | set | tuple) or id(value) in self._seen:
            return
        self._seen.add(id(value))
        if isinstance(value, Tensor):
            if is_dense(value) and value.is_leaf and not value.is_meta:
                self._tensors.append((value, value.detach().clone()))
            return
        if type(value).__module__ in ("builtins", "collections") and not isinstance(value, tuple):
            self._containers.append((value, copy.copy(value)))
        for item in _items(value):
            self._note(item)


def _has_something_to_train(module: nn.Module) -> bool:
    return any(parameter.requires_grad for parameter in module.parameters())


def _items(container: Any) -> Iterable[Any]:
    items: Iterable[Any] = container.values() if isinstance(container, dict) else container
    return items
