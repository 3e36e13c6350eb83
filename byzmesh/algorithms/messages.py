"""What an algorithm sends and uses, as a plan records it."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field, replace
from typing import Any, Literal, TypeVar

from byzmesh.core import Array, PluginFailed

Message = Mapping[str, Array]
Algorithm = TypeVar("Algorithm", bound=Callable[..., Any])
MOST_EXCHANGES = 1000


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
    """The field is a weight for the others, as in push-sum.

    It must be positive, and an attack forges it only if the option `field=` names it.
    """

    @property
    def is_compressible(self) -> bool:
        """Whether it has the model's shape and type."""
        return self.shape is None and self.dtype == "float32" and not self.mass


@dataclass(frozen=True)
class Exchange:
    """One `yield` of a round."""

    fields: list[str] | None = None
    """The names of those that it sends, or None for all."""
    addressed: bool = False
    """It uses `agent.to`."""
    answers: int | None = None
    """The earlier exchange whose senders are the only ones to get a message in this. That one is of wishes."""
    holds_model: bool = False
    """It is addressed, and its model is `agent.model` as that is. So that is the own value where nothing is sent."""
    from_server: bool = False
    """Only the server sends."""
    wishes: list[str] = field(default_factory=list)
    """The fields that only ask for a later answer. An attacker sends them as an honest agent does."""
    repeats_model: bool = False
    """It sends the model again, with no step since an earlier exchange."""


_TO_SERVER = Exchange(addressed=True, holds_model=True)


@dataclass(frozen=True)
class Profile:
    """A decorator that says what an algorithm sends and uses. The defaults describe `dsgd`.

    For a plug-in, the trial before the run finds all this out. Only a field's `mass` and a `server` must be declared.
    """

    fields: list[Field] = field(default_factory=lambda: [Field("model")])
    """The fields that the algorithm sends."""
    steps: bool = True
    """It calls `agent.step()`, and so uses the optimizer."""
    aggregates: bool = True
    """It uses the rule."""
    sends_stepped_model: bool = True
    """The model that it sends differs from the model at the start of the round."""
    mixes: bool = True
    """It uses the graph's mixing weights, and not weights of its own or none."""
    gives_weights: bool = False
    """It passes `weights` to `inbox.aggregate`."""
    combines_other_fields: bool = False
    """It also gives the rule a field that is not the model."""
    model: str | None = "model"
    """The name of the field that stands for the agent's model, if one does."""
    disguises_model: bool = False
    """No field is the model, but some hold parts of it, or hold it in another type."""
    silent: bool = False
    """Nobody would use its messages in this run, so none are sent."""
    exchanges: list[Exchange] = field(default_factory=lambda: [Exchange()])
    """One entry for each `yield` of a round."""
    server: Literal["equal", "samples"] | None = None
    """It has a server, which weights the clients equally or by their numbers of samples.

    The clients send in the first exchange, and the server answers in the second.
    """
    pooled: bool = False
    """It trains one model on all honest shards."""

    def __post_init__(self) -> None:
        if self.server:
            object.__setattr__(self, "exchanges", [_TO_SERVER, replace(_TO_SERVER, from_server=True)])

    def __call__(self, algorithm: Algorithm) -> Algorithm:
        algorithm.__dict__["profile"] = self
        return algorithm

    @property
    def is_addressed(self) -> bool:
        """Whether any exchange uses `agent.to`."""
        return any(exchange.addressed for exchange in self.exchanges)

    def fields_of(self, exchange: int) -> list[Field]:
        """The fields of one exchange."""
        names = self.exchanges[exchange].fields
        return [each for each in self.fields if names is None or each.name in names]

    def has_model(self, exchange: int) -> bool:
        """Whether that exchange sends the model's field."""
        return any(each.name == self.model for each in self.fields_of(exchange))

    def stream_of(self, field: str, exchange: int = 0) -> str:
        """The key that seeds a field's random draws. For the model's field, it does not depend on the field's name."""
        name = "" if field == self.model else field
        return f"{name}\0{exchange}" if exchange else name

    @classmethod
    def of(cls, algorithm: Callable[..., Any], options: Mapping[str, Any] | None = None) -> "Profile":
        """What an algorithm declares with these options, or else the defaults."""
        profile: Profile = getattr(algorithm, "profile", cls())
        changes = getattr(algorithm, "profile_by_options", None)
        return replace(profile, **changes(**options)) if changes and options else profile


def uneven_rounds() -> PluginFailed:
    """The error for an algorithm whose number of exchanges changes."""
    return PluginFailed(
        "The algorithm does not yield equally often in all rounds. Where it has nothing to send, yield agent.to({})."
    )


def profile_by_options(changes: Callable[..., dict[str, Any]]) -> Callable[[Algorithm], Algorithm]:
    """Declare a function from the options that a built-in algorithm was given to what they change in its profile."""

    def declare(algorithm: Algorithm) -> Algorithm:
        algorithm.__dict__["profile_by_options"] = changes
        return algorithm

    return declare
