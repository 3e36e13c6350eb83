"""What an agent received in a round."""

from collections.abc import Callable, Collection, Mapping, Sequence
from typing import NamedTuple

from byzmesh.core import Array, copied

Combine = Callable[[str, Sequence[float] | None], Array]
"""From a field's name, and any weights for its rows, to the rule's result in new memory."""


class Neighbours(NamedTuple):
    """The rows of one agent's inbox."""

    weights: Mapping[int, float]
    valid: Sequence[bool]
    ages: Sequence[int]
    b: int
    rows: Callable[[str], Array]
    """Gives a field's matrix as it was received, for the caller to overwrite."""


class Inbox:
    """A row per neighbour, in id order. Where a message is missing or was refused, the own value stands in."""

    def __init__(self, fields: Collection[str], combine: Combine, neighbours: Neighbours | None = None) -> None:
        """The inbox of a whole block has no `neighbours`, and can only `aggregate`."""
        self._fields, self._combine = fields, combine
        if neighbours is not None:
            self._neighbours = neighbours

    @property
    def b(self) -> int:
        """How many neighbours the rule takes to be Byzantine. Under `mean` and `none` that is 0."""
        return self._neighbours.b

    @property
    def senders(self) -> list[int]:
        """The id behind each row."""
        return list(self._neighbours.weights)

    @property
    def weights(self) -> list[float]:
        """The mixing weight of each row. What they leave of 1 is the agent's own."""
        return list(self._neighbours.weights.values())

    @property
    def valid(self) -> list[bool]:
        """False for a row that holds the own value."""
        return list(self._neighbours.valid)

    @property
    def ages(self) -> list[int]:
        """How many rounds old each row is. All are 0, unless `--sync` is stale or async."""
        return list(self._neighbours.ages)

    def __getitem__(self, field: str) -> Array:
        """A new tensor with the neighbours' values of a field."""
        return copied(self._neighbours.rows(self._known(field)))

    def aggregate(self, field: str, weights: Sequence[float] | None = None) -> Array:
        """A new tensor: the chosen rule on the value that this agent sent, and those that it received.

        `weights`, one for each row, take the place of the mixing weights. A weight of 0 leaves its row out, under
        every rule, and b is then at most half of the rows that are left.
        """
        if weights is not None:
            weights = list(map(float, weights))
            if len(weights) != len(self.senders):
                raise ValueError(f"aggregate takes one weight for each of the {len(self.senders)} neighbours.")
        return self._combine(self._known(field), weights)

    def _known(self, field: str) -> str:
        if field not in self._fields:
            raise LookupError(f"The message has no field {field!r}. It has {', '.join(map(repr, self._fields))}.")
        return field
