"""What an attack is told, and how it says what it needs."""

from __future__ import annotations

from collections.abc import Callable, Mapping
from dataclasses import dataclass
from functools import cached_property
from typing import TYPE_CHECKING, Any, Literal, Protocol, TypeVar

if TYPE_CHECKING:
    from numpy.random import Generator
    from torch import Tensor

Attack = TypeVar("Attack", bound=Callable[..., Any])


@dataclass(frozen=True)
class Traits:
    """What the plan must arrange for an attack."""

    sees: Literal["victim", "neighbourhood", "target"] = "neighbourhood"
    """Whose models it needs, and so where its taps come from. The victim is always heard."""
    on_wire: bool = False
    """It breaks the protocol itself, which only ZeroMQ can carry."""
    beats: bool = True
    """It keeps telling its victims that it is alive."""
    takes_part: bool = True
    """False for an agent that leaves the graph."""

    def __call__(self, attack: Attack) -> Attack:
        attack.__dict__["traits"] = self
        return attack

    @classmethod
    def of(cls, attack: Callable[..., Any]) -> Traits:
        traits: Traits = getattr(attack, "traits", cls())
        return traits


@dataclass(frozen=True)
class Victim:
    """An honest neighbour, as the attackers know it."""

    id: int
    weights: dict[int, float]
    """Its mixing weight on each of its neighbours, in id order."""
    byzantine: list[int]
    """Those of its neighbours that attack."""
    tolerance: int

    @property
    def honest(self) -> list[int]:
        return [m for m in self.weights if m not in self.byzantine]


class Wire(Protocol):
    """The raw connection to one victim, for attacks with `Traits(on_wire=True)`."""

    def frame(self, k: int, model: Tensor, sender: int | None = None) -> bytes:
        """A well-formed message for round k, under this agent's id or another."""

    def send(self, *frames: bytes) -> bool:
        """Send any bytes as one message. False if the victim takes no more for now."""

    def send_as(self, sender: int, frame: bytes) -> None:
        """Log in under another agent's name, without its secret, and send if that works."""

    def stall(self, seconds: float) -> None:
        """Hold back this round, once, however many victims ask."""


class Crash(BaseException):
    """Raised by an attack to end its process on the spot."""


@dataclass
class AttackContext:
    """One victim in one round. The tensors are shared between victims: do not write to them."""

    round: int
    rounds: int
    victim: Victim
    model: Tensor
    """The victim's model after its step (the common starting model, if that did not arrive)."""
    seen: Mapping[int, Tensor]
    """Every honest model that reached this attacker in this round, by agent id."""
    state: dict[str, Any]
    """Tensors and JSON values that last from round to round, and are checkpointed."""
    rule: Callable[[Tensor], Tensor]
    """What the victim's rule would give if all of its Byzantine neighbours sent this message."""
    train: Callable[[], Tensor]
    """The model that this agent would send in this round if it were honest."""
    make_rng: Callable[[], Generator]
    make_wire: Callable[[], Wire]

    @cached_property
    def honest(self) -> Tensor:
        """One row per honest neighbour of the victim that was heard; the victim itself if none was."""
        import torch

        return torch.stack([self.seen[m] for m in self.victim.honest if m in self.seen] or [self.model])

    @cached_property
    def rng(self) -> Generator:
        """A random stream of this attacker, victim and round."""
        return self.make_rng()

    @cached_property
    def wire(self) -> Wire:
        return self.make_wire()
