"""Find out whether a checkpoint holds all that training goes on from: save, restore into new objects, and compare."""

import json
import pickle
import random
import zlib
from collections import deque
from collections.abc import Callable, Iterator, Mapping
from types import FunctionType, ModuleType
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn

from byzmesh.core import PluginFailed, flattened, rebuilt
from byzmesh.learning.learner import Learner
from byzmesh.learning.tensors import are_equal, entries_of
from byzmesh.learning.torch_step import TorchStep

STEPS = 3
DEPTH, LONGEST = 12, 10_000
_GENERATORS = (np.random.Generator, np.random.RandomState, random.Random)
Facts = dict[str, Any]
"""By the path of attributes that leads to it: a number, or a checksum."""


def lost_state(make: Callable[[], Learner], repeats: bool) -> str:
    """What a resumed agent would lack, as the end of a sentence. Empty if it goes on as an unbroken one does.

    `repeats` says that the data gives the same batches when it is asked again.
    """
    unbroken = make()
    at_first = _facts(unbroken)
    for k in range(STEPS):
        unbroken.step(k)
    try:
        notes, arrays = flattened(unbroken.state())
        saved = rebuilt(json.loads(json.dumps(notes)), {name: each.copy() for name, each in arrays.items()}, "cpu")
    except PluginFailed as error:
        return f"its state cannot be saved ({_cause(error)})"
    for k in range(STEPS, 2 * STEPS):
        unbroken.step(k)
    try:
        (resumed := make()).restore(saved)
        for k in range(STEPS, 2 * STEPS):
            resumed.step(k)
    except PluginFailed as error:
        return f"it cannot go on from its saved state ({_cause(error)})"
    went_on = all(map(are_equal, _models(unbroken), _models(resumed))) or not repeats
    lost = _lost(at_first, _facts(unbroken), _facts(resumed), with_histories=not went_on)
    if lost:
        return f"training changes {' and '.join(lost[:3])}, which no state_dict() holds"
    return (
        "" if went_on else "its next steps differ after it is saved and restored, so a state lies outside state_dict()"
    )


def _cause(error: PluginFailed) -> str:
    """The last line of a traceback, or else the first sentence."""
    lines = str(error).splitlines()
    return (lines[-1] if lines[1:] else lines[0].partition(". ")[0]).rstrip(".")


def _models(learner: Learner) -> list[Tensor]:
    evaluated = learner.stepper.evaluated_vector()
    return [*learner.flat.live.values(), *([] if evaluated is None else [evaluated])]


def _lost(at_first: Facts, unbroken: Facts, resumed: Facts, with_histories: bool) -> list[str]:
    """A count of steps may show its effect only much later. A list that merely grows is taken for a log."""
    paths = [path for path, fact in unbroken.items() if fact != at_first.get(path) and fact != resumed.get(path)]
    histories = tuple(path[:-1] for path in paths if path.endswith("[]") and not with_histories)
    return list(dict.fromkeys(path.partition("[")[0] for path in paths if not path.startswith(histories)))


def _facts(learner: Learner) -> Facts:
    things: dict[str, Any] = {"model": learner.flat.module, "loss": learner.flat.loss_module}
    if isinstance(learner.stepper, TorchStep):
        things |= {"optimizer": learner.stepper.optimizer, "scheduler": learner.stepper.scheduler}
    seen = set[int]()
    return {path: fact for name, thing in things.items() for path, fact in _walk(thing, name, seen, DEPTH)}


def _walk(thing: Any, path: str, seen: set[int], depth: int) -> Iterator[tuple[str, Any]]:
    if isinstance(thing, int | float | np.number):
        yield path, repr(thing)
    elif isinstance(thing, Tensor | np.ndarray | torch.Generator):
        if not isinstance(thing, nn.Parameter):
            yield path, _checksum(thing)
    elif isinstance(thing, _GENERATORS):
        if not isinstance(thing, random.SystemRandom):
            yield path, zlib.crc32(pickle.dumps(thing))
    elif depth and id(thing) not in seen and not isinstance(thing, str | type | ModuleType | FunctionType | None):
        seen.add(id(thing))
        if isinstance(thing, list | deque):
            yield f"{path}[]", len(thing)
        for step, part in _parts(thing):
            yield from _walk(part, path + step, seen, depth - (not isinstance(part, nn.Module)))


def _parts(thing: Any) -> list[tuple[str, Any]]:
    """The keys of an optimizer's state are parameters, so entries go by their places."""
    if isinstance(thing, dict | list | tuple | deque):
        items = thing.items() if isinstance(thing, Mapping) else enumerate(thing)
        named = ((key if isinstance(key, str) else place, value) for place, (key, value) in enumerate(items))
        return [(f"[{key}]", value) for key, value in named] if len(thing) <= LONGEST else []
    attributes = dict(getattr(thing, "__dict__", {}))
    if isinstance(thing, nn.Module):
        attributes = {key: value for key, value in attributes.items() if key not in ("_modules", "_buffers")}
        attributes |= dict(thing.named_children())
    return [(f".{key}", value) for key, value in attributes.items()]


def _checksum(thing: Any) -> int | None:
    if isinstance(thing, np.ndarray):
        return None if thing.dtype.hasobject else zlib.crc32(thing.tobytes())
    tensor = thing.get_state() if isinstance(thing, torch.Generator) else thing.detach()
    if tensor.is_meta or tensor.is_quantized:
        return None
    return zlib.crc32(entries_of(tensor)[-1].cpu().contiguous().view(-1).view(torch.uint8).numpy().data)
