"""What a user's own training script calls. Under plain `python`, there is one agent and nothing changes."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from byzmesh.learning.triggers import Trigger

_joined: list[Mesh] = []
_offered: list[Mesh] = []


class Mesh:
    """One agent's side of a run, as `join` returns it. Under plain `python` its methods do nothing."""

    def __init__(self) -> None:
        self.id: int = 0
        """This agent's id, from 0."""
        self.agents: int = 1
        """How many agents there are, attackers included."""
        self.seed: int = 0
        """This agent's own seed, below 2³². It is derived from `--seed` and the id."""
        self.run_seed: int = 0
        """The run's `--seed`, for whatever all agents must draw alike, such as a split of the data."""
        self.folder: Path = Path()
        """A folder for this agent's own files. Under plain `python` it is the current one."""
        self.trigger: Trigger | None = None
        """If `--attack` plants a backdoor: its target and stamp, for measuring its success. `shard` sets it."""

    @property
    def device(self) -> str:
        """The device that `--device` assigns to this agent. Under plain `python` it is a GPU, if there is one."""
        import torch

        return "cuda" if torch.cuda.is_available() else "cpu"

    def shard(self, *data: Any, labels: Any = None) -> Any:
        """This agent's part of a Dataset, a Hugging Face data set, or arrays such as `shard(x, y)`, in the same form.

        Every agent must give the same data. `labels` is a label for each sample, or the name or index of their column.
        """
        return data[0] if len(data) == 1 else data

    def attach(self, model: Any, optimizer: Any = None, *, loss: Callable[..., Any] | None = None) -> None:
        """Give all agents one starting model, and from now on play a round after every `--local-steps` steps.

        Without an `optimizer`, the steps of any optimizer that trains the model count. With a list of optimizers, those
        of the last one count. `loss(model)` returns the loss on a batch of this agent's data, for rules that need it.
        """

    def mix(self, model: Any, *, loss: Callable[..., Any] | None = None) -> None:
        """Play one round now. The model is a module, or else a tensor, or a list or a dict of tensors."""

    def log(self, row: Mapping[str, Any] | None = None, /, **values: Any) -> None:
        """Add a row to the run's metrics. Give the numbers by name, or in a dict."""

    @contextmanager
    def one_at_a_time(self) -> Iterator[None]:
        """A `with` block that only one agent of a machine is in at a time, so that the first can download for all."""
        yield


def join() -> Mesh:
    """This agent's side of the run that `launch --script` started. Every call gives the same object."""
    if not _joined:
        _joined.append(_offered[0] if _offered else Mesh())
    return _joined[0]


def offer(mesh: Mesh) -> None:
    """Let `join` return this from now on."""
    _offered[:] = [mesh]
    _joined.clear()


def has_joined() -> bool:
    """Whether `join` has been called."""
    return bool(_joined)
