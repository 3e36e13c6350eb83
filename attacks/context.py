"""What an attack is told, and how it says what it needs."""

from __future__ import annotations

from collections.abc import Callable, Container, Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any, Literal, Protocol, TypeVar

from byzmesh.core import (
    Array,
    Generator,
    Logbook,
    Natural,
    PluginFailed,
    aligned,
    aligned_empty,
    as_array,
    as_tensor,
    copied,
    is_torch,
    namespace,
    weighted_sum,
)
from byzmesh.learning.triggers import Trigger

Attack = TypeVar("Attack", bound=Callable[..., Any])
Reconstruction = Literal["figures", "pictures"]


@dataclass(frozen=True)
class Traits:
    """A decorator by which an attack declares what it needs."""

    sees: Literal["victim", "neighbourhood", "target", "all"] = "neighbourhood"
    """Whose models the attack needs: by default its victim's `neighbourhood`. The victim's own is always included."""
    on_wire: bool = False
    """The attack breaks the protocol itself, and so needs `--transport zmq`."""
    beats: bool = True
    """The attacker keeps sending heartbeats to its victims."""
    takes_part: bool = True
    """False for an agent that leaves the graph."""
    before: bool = False
    """The attack also needs the models of `sees` from before their local step."""
    trains: bool = False
    """The attacker needs a shard of its own."""
    trigger: Trigger | Callable[..., Trigger] | None = None
    """A backdoor's trigger, or a function from the attack's options to one. The run then measures `attack_success`."""
    tries_rule: bool = False
    """The attack tries its messages on the victim's rule, and so needs an algorithm that has a rule."""
    passive: bool = False
    """The attack only listens, and gets a `ListenerContext`.

    Its agent behaves as an honest one. This cannot be combined with any trait above.
    """
    reconstructs: Callable[..., Reconstruction | None] | None = None
    """For a passive attack, a function from its options to what is reported of the victims' batches, or None."""

    def __call__(self, attack: Attack) -> Attack:
        attack.__dict__["traits"] = self
        return attack

    @classmethod
    def of(cls, attack: Callable[..., Any]) -> Traits:
        """What an attack declares, or else the defaults."""
        traits: Traits = getattr(attack, "traits", cls())
        return traits


@dataclass(frozen=True)
class Victim:
    """An honest neighbour, as the attackers know it."""

    id: int
    """The victim's id."""
    weights: dict[int, float]
    """Its mixing weight on each of its neighbours, in id order."""
    byzantine: list[int]
    """Those of its neighbours that attack."""
    tolerance: int
    """The b that its rule assumes."""
    is_server: bool = False
    """The victim is a server, with no value of its own. `ctx.model` is its last result, and its weights sum to 1."""

    @cached_property
    def honest(self) -> list[int]:
        """Its neighbours that do not attack."""
        return [m for m in self.weights if m not in self.byzantine]


def heard_neighbours(victim: Victim, heard: Container[int], stand_ins: Sequence[int]) -> list[int]:
    """The honest neighbours of a victim that were heard; if none was, its stand-ins or the victim itself."""
    return [m for m in victim.honest if m in heard] or list(stand_ins) or [victim.id]


class Wire(Protocol):
    """The raw connection to one victim, for attacks with `Traits(on_wire=True)`."""

    def frame(self, k: int, model: Array, sender: int | None = None) -> bytes:
        """A well-formed message for round k, under this agent's id or another."""

    def send(self, *frames: bytes) -> bool:
        """Send any bytes as one message. Returns False if the victim accepts no more for now."""

    def send_as(self, sender: int, frame: bytes) -> None:
        """Log in under another agent's name, without its secret, and send if that works."""

    def stall(self, seconds: float) -> None:
        """Delay this round. That happens once in a round, even if it is called for several victims."""


def timing(*, start: Natural = 0, stop: Natural | None = None, field: str | None = None) -> None:
    """Every attack also takes `start` and `stop`, the rounds outside which it is honest, and the `field` to forge."""


class Crash(BaseException):
    """Raised by an attack to end its process on the spot."""


def _no_loss(model: Array) -> Array:
    raise PluginFailed("ctx.loss needs an attacker's shard, and this context was made outside a run.")


@dataclass
class AttackContext:
    """An attack's `ctx`, for one victim, field and round. Do not write to its models, which all victims share."""

    round: int
    """The present round, counted from 0."""
    rounds: int
    """How many rounds the run has."""
    victim: Victim
    """The honest agent that will get this message."""
    model: Array
    """The victim's model after its step (the common starting model, if that did not arrive)."""
    seen: Mapping[int, Array]
    """Every honest model that reached this attacker in this round, by agent id."""
    state: dict[Any, Any]
    """A dict that is kept between rounds and checkpointed. Each field of each exchange has its own."""
    rule: Callable[[Array], Array]
    """`ctx.rule(message)` is the result of the victim's rule if all its Byzantine neighbours send that message.

    If the message requires a gradient, the result has one.
    """
    train: Callable[..., Array]
    """`ctx.train()` returns a copy of the model that this agent would send in this round if it were honest.

    Only a round's first call trains. `relabel=` takes a function from (y, classes) to other labels. `poison=` takes a
    function from a batch (x, y) to another of that shape, which gets a copy of the batch, on the CPU and as the model
    sees it. With `quiet=`, only that share of the coordinates moves.
    """
    make_rng: Callable[[], Generator]
    make_seed: Callable[[], int]
    make_wire: Callable[[], Wire]
    before: Mapping[int, Array] = field(default_factory=dict)
    """With `Traits(before=True)`, the honest models from before their local step, by agent id.

    Under `--knowledge local`, these are the previous round's messages.
    """
    fiedler: Mapping[int, float] = field(default_factory=dict)
    """With `Traits(sees="all")`, the unit Fiedler vector of the honest graph, by agent id."""
    log: Logbook = field(default_factory=Logbook)
    """`ctx.log(name, number)` adds a column to the metrics, and a curve to the report."""
    field: str = "model"
    """Which field of the algorithm's messages is being forged. Every model above is then that field's value."""
    stand_ins: Sequence[int] = ()
    """If the attacker has no link from the victim: the ids of all agents that it heard. `model` is then their mean."""
    own: Array = None
    """With `Traits(trains=True)`, this attacker's own model at the start of the round. For another field it is 0."""
    rank: int = 0
    """This attacker's index among those that run this attack, in id order."""
    trigger: Trigger | None = None
    """The run's trigger, fitted to the data."""
    exchange: int = 0
    """Which of the round's exchanges this is, counted from 0."""
    loss: Callable[[Array], Array] = _no_loss
    """The loss of a model on this attacker's own batch of this round: a scalar tensor, with a first derivative."""

    @property
    def heard(self) -> list[int]:
        """The ids of the victim's honest neighbours that were heard. If none was, `stand_ins`, or else the victim."""
        return heard_neighbours(self.victim, self.seen, self.stand_ins)

    @cached_property
    def honest(self) -> Array:
        """The models of the victim's honest neighbours, with one row for each of `heard`."""
        return self._stacked(self.heard)

    @cached_property
    def mean(self) -> Array:
        """The mean of `honest`."""
        rows = as_array(self.honest)
        return self._shown(weighted_sum(rows, [1 / len(rows)] * len(rows)))

    @property
    def average(self) -> Array:
        """The mean of the rows of `honest` and the victim's model. A server's model does not count."""
        if self.victim.is_server:
            return self._shown(copied(self.mean))
        return self._shown(as_tensor(self.mean).lerp(as_tensor(self.model), 1 / (len(self.heard) + 1)))

    def offset(self, weights: Mapping[int, float]) -> Array:
        """Σ weights[m]·(x_m − x), where x is the victim's model. Agents that were not heard add nothing."""
        offsets = as_array(self._stacked(weights or [self.victim.id]))
        offsets -= as_array(self.model)
        return self._shown(weighted_sum(offsets, list(weights.values()) or [0.0]))

    def _stacked(self, agents: Iterable[int]) -> Array:
        models = [as_array(self.seen.get(m, self.model)) for m in agents]
        flat = aligned_empty(models[0], len(models) * len(models[0]))
        return self._shown(namespace(flat).concatenate(models, out=flat).reshape(len(models), -1))

    def _shown(self, array: Array) -> Array:
        return aligned(array) if is_torch(self.model) else as_array(array)

    @cached_property
    def rng(self) -> Generator:
        """A NumPy generator that is seeded by the run, the attacker, the victim and the round."""
        return self.make_rng()

    @cached_property
    def wire(self) -> Wire:
        """The raw connection to the victim. It needs `Traits(on_wire=True)`."""
        return self.make_wire()
