import math
from collections.abc import Sequence
from typing import Annotated

from annotated_types import Ge, Lt

from byzmesh.core import Count, Module
from byzmesh.learning.models import Rates, Size

Rate = Annotated[float, Ge(0), Lt(1)]


def _squared_rate(shape: Sequence[int], power: float, *, hidden: int, dropout: float) -> float:
    """At torch's start, each hidden unit's square is a sixth of a feature's, and so is the first layer's curvature."""
    return 1 / (1 + (1 + power) * (hidden / math.prod(shape) + 1) / 6)


@Rates(
    sgd=lambda shape, power, **options: min(0.3, 40 / (1 + power)),
    adam=lambda shape, power, **options: min(0.01, 0.1 / math.sqrt(1 + power)),
    squared=_squared_rate,
    l2=5e-4,
)
def mlp(shape: Sequence[int], classes: int, *, hidden: Count = 128, dropout: Rate = 0.0) -> Module:
    """One hidden layer with ReLU."""
    from torch import nn

    first = nn.Linear(math.prod(shape), hidden)
    return nn.Sequential(nn.Flatten(), first, nn.ReLU(), nn.Dropout(dropout), nn.Linear(hidden, classes))


def size(shape: Sequence[int], classes: int, *, hidden: int, dropout: float) -> Size:
    """What `mlp` needs for these samples."""
    entries = (math.prod(shape) + 1) * hidden + (hidden + 1) * classes
    return Size(entries, math.prod(shape) + 3 * hidden, entries)
