import math
from collections.abc import Sequence
from typing import Annotated

from annotated_types import Ge, Lt

from byzmesh.core import Count, Module
from byzmesh.learning.models import Size

Rate = Annotated[float, Ge(0), Lt(1)]


def mlp(shape: Sequence[int], classes: int, *, hidden: Count = 128, dropout: Rate = 0.0) -> Module:
    """One hidden layer with ReLU."""
    from torch import nn

    first = nn.Linear(math.prod(shape), hidden)
    return nn.Sequential(nn.Flatten(), first, nn.ReLU(), nn.Dropout(dropout), nn.Linear(hidden, classes))


def size(shape: Sequence[int], classes: int, *, hidden: int, dropout: float) -> Size:
    """What `mlp` needs for these samples."""
    entries = (math.prod(shape) + 1) * hidden + (hidden + 1) * classes
    return Size(entries, math.prod(shape) + 3 * hidden, entries)
