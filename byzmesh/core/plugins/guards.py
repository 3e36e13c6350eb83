"""What surrounds a call of a user's code: its random state, and the blame if it raises."""

import random
import sys
import traceback
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from typing import Any

from byzmesh.core import BadInput, PluginFailed
from byzmesh.core.packages import PACKAGES, ROOT

_OURS = tuple(f"{ROOT / package}/" for package in PACKAGES)
_KEPT: dict[object, dict[Any, Any]] = {}
"""For each `seeds_undone` that is open: the states that generators get back."""


class _PythonGenerator:
    """The module `random`, under the names that NumPy and torch use."""

    get_state = staticmethod(random.getstate)
    set_state = staticmethod(random.setstate)


@contextmanager
def blamed(kind: str, name: str, refusing: bool = False, advice: str = "") -> Iterator[None]:
    """Name the plug-in, and show its own traceback. `refusing`: nothing has started, so it is bad input."""
    try:
        yield
    except (BadInput, PluginFailed):
        raise
    except (Exception, SystemExit) as error:
        frames = traceback.extract_tb(error.__traceback__)
        foreign = (frame for frame in frames if not frame.filename.startswith(_OURS))
        own = [frame for frame in foreign if "/torch/nn/modules/module" not in frame.filename]
        lines = "".join([*traceback.format_list(own), *traceback.format_exception_only(error)]).rstrip()
        message = f"The {kind} {name} raised {type(error).__name__}. {advice}".rstrip() + f"\n{lines}"
        raise (BadInput if refusing else PluginFailed)(message) from error


def seed_from(rng: Any) -> int:
    """A seed that follows from a stream, and takes no draw from it."""
    return int(rng.spawn(1)[0].integers(2**63))


def seed_globals(seed: int) -> None:
    """Seed the generators of Python, NumPy and torch, so that a plug-in that draws from them still repeats."""
    import numpy as np

    _keep(_global_generators())
    random.seed(seed)
    np.random.seed(seed % 2**32)
    if torch := sys.modules.get("torch"):
        torch.default_generator.manual_seed(seed)
        if torch.cuda.is_initialized():
            torch.cuda.manual_seed_all(seed)


def seed_device(device: Any, seed: int) -> None:
    """Seed only the generator that dropout draws from on this device, which is all that a built-in model needs."""
    import torch

    generator = torch.cuda.default_generators[device.index] if device.type == "cuda" else torch.default_generator
    _keep([generator])
    generator.manual_seed(seed)


@contextmanager
def seeds_undone() -> Iterator[None]:
    """Give back the state of each global generator that `seed_globals` or `seed_device` seeds meanwhile.

    It is for byzmesh's own code that a plug-in calls. That seeds before it draws, and mostly does neither, so this
    costs next to nothing, where saving all states takes as long as a small model's round.
    """
    key = object()
    _KEPT[key] = {}
    try:
        yield
    finally:
        for generator, state in _KEPT.pop(key).items():
            generator.set_state(state)


@contextmanager
def own_random_state() -> Iterator[None]:
    """Give the caller's global generators back as they were, whoever draws from them meanwhile."""
    with seeds_undone():
        _keep(_global_generators())
        yield


def _global_generators() -> list[Any]:
    """Those that exist by now. CUDA makes its own only when it starts, which may be inside a guard."""
    import numpy as np

    generators = [_PythonGenerator, np.random]
    if torch := sys.modules.get("torch"):
        generators.append(torch.default_generator)
        if torch.cuda.is_initialized():
            generators += torch.cuda.default_generators
    return generators


def _keep(generators: Sequence[Any]) -> None:
    """Let every open guard save the state of these generators, unless it already has."""
    for states in list(_KEPT.values()):
        for generator in generators:
            if generator not in states:
                states[generator] = generator.get_state()
