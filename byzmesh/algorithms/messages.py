"""What an algorithm sends and uses, as a plan records it."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from typing import Any, TypeVar

from byzmesh.core import Array

Message = Mapping[str, Array]
Algorithm = TypeVar("Algorithm", bound=Callable[..., Any])


@dataclass(frozen=True)
class Field:
    """One tensor of a message."""

    name: str
    """Its key in the message."""
    dtype: str = "float32"
    """The type of its entries."""
    shape: list[int] | None = None
    """Its shape, or None for that of the flat model."""
    mass: bool = False
    """It weighs the other fields. It must be positive, and an attack forges it only if `field=` names it."""

    @property
    def is_compressible(self) -> bool:
        """Whether it has the model's shape and type."""
        return self.shape is None and self.dtype == "float32" and not self.mass


@dataclass(frozen=True)
class Profile:
    """A decorator that says what an algorithm sends and uses. The defaults describe `dsgd`.

    Of a plug-in, a trial before the run finds all this out, except which of its fields is a mass.
    """

    fields: list[Field] = field(default_factory=lambda: [Field("model")])
    """What it sends."""
    steps: bool = True
    """It calls `agent.step()`, and so uses the optimizer."""
    aggregates: bool = True
    """It uses the rule."""
    sends_stepped_model: bool = True
    """The model that it sends differs from the model at the start of the round."""
    mixes: bool = True
    """It uses the graph's mixing weights, and not weights of its own or none."""
    combines_other_fields: bool = False
    """It also gives the rule a field that is not the model."""
    model: str | None = "model"
    """The name of the field that stands for the agent's model, if one does."""
    disguises_model: bool = False
    """No field is the model, but some hold parts of it, or hold it in another type."""
    silent: bool = False
    """Nobody would use its messages in this run, so none are sent."""
    exchanges: int = 1
    """How often it yields in a round."""

    def __call__(self, algorithm: Algorithm) -> Algorithm:
        algorithm.__dict__["profile"] = self
        return algorithm

    def stream_of(self, field: str) -> str:
        """The key of a field's random streams. That of the model does not hang on its name."""
        return "" if field == self.model else field

    @classmethod
    def of(cls, algorithm: Callable[..., Any]) -> "Profile":
        """What an algorithm declares, or else the defaults."""
        profile: Profile = getattr(algorithm, "profile", cls())
        return profile
