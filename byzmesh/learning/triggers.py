"""A backdoor's trigger: as an attack declares it, and as a plan stores it."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from typing import Any

from byzmesh.core import BadInput, PluginFailed, Tensor
from byzmesh.core.plugins import Choice, blamed, canonical
from byzmesh.core.plugins.loading import load

Stamp = Callable[[Tensor], Tensor]


@dataclass(frozen=True, kw_only=True)
class Trigger:
    """A backdoor: stamped samples should be put in the target class. `attack_success` measures how often they are."""

    target: int | str
    """The target class, as the index of a model's output or as a name. In `ctx.trigger` it is always the index."""
    stamp: Stamp | None = None
    """A function that adds the trigger to a batch of features, as the model sees them. None takes `backdoor`'s."""
    features: Sequence[str] = ()
    """The features that the stamp of `backdoor` sets, if the data is a table."""

    @classmethod
    def declared(cls, declaration: Any, options: dict[str, Any]) -> Trigger:
        """An attack declares a trigger, or a function from all its options to one."""
        found = declaration(**options) if callable(declaration) else declaration
        if not isinstance(found, cls):
            raise BadInput("Traits(trigger=) takes a Trigger, or a function from the attack's options to one.")
        return found


@dataclass(frozen=True)
class Patch:
    """A stamp that sets some features to fixed values."""

    parts: list[list[tuple[int, float]]]
    """Of each strip or feature: the places in a flattened sample, and their values."""

    def __call__(self, x: Tensor) -> Tensor:
        places, values = zip(*(entry for part in self.parts for entry in part), strict=True)
        stamped = x.reshape(len(x), -1).clone()
        stamped[:, list(places)] = x.new_tensor(values)
        return stamped.view(x.shape)

    def part(self, number: int) -> Patch:
        """The stamp of one part alone. The numbers go round."""
        return Patch([self.parts[number % len(self.parts)]])


@dataclass(frozen=True)
class StoredTrigger:
    """The patch, or else the plug-in whose code has the stamp."""

    target: int
    patch: Patch | None = None
    attack: Choice | None = None
    """With all of its own options."""

    def loaded(self) -> Trigger:
        """This runs a plug-in's code."""
        if not (attack := self.attack):
            return Trigger(target=self.target, stamp=self.patch)
        declared = Trigger.declared(_plugin(attack).traits.trigger, attack.options)

        def stamp(x: Tensor) -> Tensor:
            assert declared.stamp
            with blamed("trigger of", attack.name):
                return like_batch(declared.stamp(x.clone()), x, f"The trigger of {attack.name}")

        return replace(declared, target=self.target, stamp=stamp)


def like_batch(found: Any, given: Tensor, who: str) -> Tensor:
    """What a user's function made of a batch, in new memory and of that batch's type."""
    import torch

    if (shape := getattr(found, "shape", None)) is None or tuple(shape) != tuple(given.shape):
        got = type(found).__name__ if shape is None else f"the shape {tuple(shape)}"
        raise PluginFailed(f"{who} returned {got}. It must keep the batch's shape, {tuple(given.shape)}.")
    return torch.as_tensor(found).detach().to(given, copy=True).contiguous()


def _plugin(attack: Choice) -> Any:
    from importlib.metadata import entry_points

    if attack.code:
        return load("attack", attack.name, attack.code)
    for point in entry_points(group="byzmesh.attacks"):
        if canonical(point.name) == attack.name:
            return point.load()
    raise BadInput(f"This run's trigger comes with the attack {attack.name}. Install the package that offers it.")
