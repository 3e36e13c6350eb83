"""What an agent received in a round."""

from collections.abc import Callable, Sequence

from byzmesh.algorithms.messages import Message
from byzmesh.core import Array, copied

Rows = Callable[[str], Array]
"""Gives a field's matrix as it was received, for the caller to overwrite."""
Combine = Callable[[str, Array, Array, Sequence[bool], Sequence[float] | None], Array]
"""From a field's name, its own value, its rows, which of those are valid and any weights for them, to a new tensor."""


class Inbox:
    """A row per neighbour, in id order. Where a message is missing or was refused, the own value stands in."""

    def __init__(
        self,
        own: Message,
        rows: Rows,
        weights: dict[int, float],
        valid: list[bool],
        combine: Combine,
        b: int = 0,
        ages: Sequence[int] = (),
    ) -> None:
        self._ages = ages or [0] * len(weights)
        self._own, self._rows, self._weights, self._valid, self._combine = own, rows, weights, valid, combine
        self.b: int = b
        """How many neighbours the rule takes to be Byzantine. Under `mean` and `none` that is 0."""

    @property
    def senders(self) -> list[int]:
        """The id behind each row."""
        return list(self._weights)

    @property
    def weights(self) -> list[float]:
        """The mixing weight of each row. What they leave of 1 is the agent's own."""
        return list(self._weights.values())

    @property
    def valid(self) -> list[bool]:
        """False for a row that holds the own value."""
        return list(self._valid)

    @property
    def ages(self) -> list[int]:
        """How many rounds old each row is. All are 0, unless `--sync` is stale or async."""
        return list(self._ages)

    def __getitem__(self, field: str) -> Array:
        """A new tensor with the neighbours' values of a field."""
        return copied(self._rows(self._known(field)))

    def aggregate(self, field: str, weights: Sequence[float] | None = None) -> Array:
        """A new tensor: the chosen rule on the value that this agent sent, and those that it received.

        `weights`, one for each row, take the place of the mixing weights. A weight of 0 leaves its row out, under
        every rule, and b is then at most half of the rows that are left.
        """
        if weights is not None and len(weights := list(map(float, weights))) != len(self._weights):
            raise ValueError(f"aggregate takes one weight for each of the {len(self._weights)} neighbours.")
        return self._combine(field, self._own[self._known(field)], self._rows(field), self._valid, weights)

    def _known(self, field: str) -> str:
        if field not in self._own:
            raise LookupError(f"The message has no field {field!r}. It has {', '.join(map(repr, self._own))}.")
        return field
