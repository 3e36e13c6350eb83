"""What a passive attack is told."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass
from functools import cached_property
from typing import Any

from byzmesh.core import Generator, Logbook, Tensor


@dataclass
class ListenerContext:
    """The `ctx` of an attack with `Traits(passive=True)`, for one exchange. Its tensors are the attack's own copies."""

    round: int
    """The present round, counted from 0."""
    rounds: int
    """How many rounds the run has."""
    exchange: int
    """Which of the round's exchanges this is, counted from 0."""
    id: int
    """The id of the agent or server that listens."""
    seen: Mapping[int, Tensor]
    """Each model that arrived in this exchange, by sender. Tensors that match `--local` hold the listener's values."""
    messages: Mapping[int, Mapping[str, Tensor]]
    """All fields of each valid message, by sender, as the algorithm gets them. Some may be forged."""
    ages: Mapping[int, int]
    """How many rounds old each message is. All are 0, unless `--sync` is stale or async."""
    own: Tensor
    """The listener's own model, before it combines these messages. A server's is what it last sent."""
    lr: float
    """The step size of this round."""
    layers: Mapping[str, slice]
    """Each trained parameter's name, and its slice of a flat model."""
    state: dict[Any, Any]
    """A dict that is kept between rounds and checkpointed."""
    log: Logbook
    """`ctx.log(name, number)` adds a column to the metrics, and a curve to the report."""
    make_rng: Callable[[], Generator]
    make_seed: Callable[[], int]

    @cached_property
    def rng(self) -> Generator:
        """A NumPy generator that is seeded by the run, the listener, the round and the exchange."""
        return self.make_rng()
