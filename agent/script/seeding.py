"""A script's random draws: the same for all agents while it splits its data, and each agent's own once it trains."""

import gc
import random
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from functools import wraps
from numbers import Integral
from typing import Any

import numpy as np
import torch
from torch.utils.data import DataLoader

from byzmesh.core.plugins import own_random_state, seed_globals
from byzmesh.core.streams import spawned_seed

_SEEDING = (
    (random, "seed"),
    (np.random, "seed"),
    (torch, "manual_seed"),
    (torch.random, "manual_seed"),
    (torch.cuda, "manual_seed"),
    (torch.cuda, "manual_seed_all"),
)
_is_own = ContextVar("own seeds", default=False)
"""Only the script's thread sets it, so byzmesh's own seeding in the loop's thread stays as it is."""


class Seeding:
    """Seeds the global generators for one agent's script."""

    def __init__(self, run_seed: int, agent: int) -> None:
        self._run_seed, self._agent = run_seed, agent
        self.seed = spawned_seed(run_seed, "script", agent) % 2**32
        self._has_parted = False
        self._loader_seeds = set[int]()

    def alike(self) -> None:
        """Put the generators in the state that every agent's script starts with."""
        seed_globals(spawned_seed(self._run_seed, "script"))

    def part(self) -> None:
        """From now on this agent draws otherwise than the others, whichever seeds its script sets."""
        if self._has_parted:
            return
        self._has_parted = True
        seed_globals(self._own(torch.initial_seed()))
        for loader in [each for each in gc.get_objects() if issubclass(type(each), DataLoader)]:
            self._part_loader(loader)
        DataLoader.__init__ = self._with_parting(DataLoader.__init__)  # type: ignore[method-assign]
        for module, name in _SEEDING:
            setattr(module, name, self._with_own_seeds(getattr(module, name)))
        _is_own.set(True)

    @contextmanager
    def alike_meanwhile(self) -> Iterator[None]:
        """For byzmesh's own work in the script's thread. The script's generators come back as they were."""
        token = _is_own.set(False)
        try:
            with own_random_state():
                self.alike()
                yield
        finally:
            _is_own.reset(token)

    def _own(self, seed: int) -> int:
        return spawned_seed(self._run_seed, "script", self._agent, seed % 2**64) % 2**32

    def _part_loader(self, loader: DataLoader[Any]) -> None:
        """Once for each generator, which may serve several loaders."""
        generator = vars(loader).get("generator")
        if generator is not None and generator.initial_seed() not in self._loader_seeds:
            generator.manual_seed(self._own(generator.initial_seed()))
            self._loader_seeds.add(generator.initial_seed())

    def _with_parting(self, initialize: Callable[..., None]) -> Callable[..., None]:
        @wraps(initialize)
        def initialized(loader: DataLoader[Any], /, *arguments: Any, **named: Any) -> None:
            initialize(loader, *arguments, **named)
            self._part_loader(loader)

        return initialized

    def _with_own_seeds(self, function: Callable[..., Any]) -> Callable[..., Any]:
        def own(value: Any) -> Any:
            return self._own(int(value)) if _is_own.get() and isinstance(value, Integral) else value

        @wraps(function)
        def seed(*arguments: Any, **named: Any) -> Any:
            named = {name: value if name == "version" else own(value) for name, value in named.items()}
            return function(*map(own, arguments[:1]), *arguments[1:], **named)

        return seed
