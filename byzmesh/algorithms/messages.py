"""What an algorithm sends and uses, as a plan records it."""

from collections.abc import Mapping
from dataclasses import dataclass, field

from byzmesh.core import Array

Message = Mapping[str, Array]


@dataclass(frozen=True)
class Field:
    """One tensor of a message. The field called `model` is the one that stands for the agent's model."""

    name: str
    dtype: str = "float32"
    shape: list[int] | None = None
    """None for that of the flat model."""


@dataclass(frozen=True)
class Profile:
    """What a trial shows of a plug-in. The defaults describe `dsgd`."""

    fields: list[Field] = field(default_factory=lambda: [Field("model")])
    steps: bool = True
    """It calls `agent.step()`, and so uses the optimizer."""
    aggregates: bool = True
    """It uses the rule."""
    sends_stepped_model: bool = True
    """Its field `model` differs from the model at the start of the round."""
