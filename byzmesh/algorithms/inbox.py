"""What an agent received in a round."""

from collections.abc import Callable, Sequence

from byzmesh.algorithms.messages import Message
from byzmesh.core import Array, copied

Rows = Callable[[str], Array]
"""Gives a field's matrix as it was received, for the caller to overwrite."""
Combine = Callable[[str, Array, Array, Sequence[bool]], Array]
"""From a field's name, its own value, its rows and which of those are valid, to a new tensor."""


class Inbox:
    """A row per neighbour, in id order. Where a message is missing or was refused, the own value stands in."""

    def __init__(
        self, own: Message, rows: Rows, weights: dict[int, float], valid: list[bool], combine: Combine
    ) -> None:
        self._own, self._rows, self._weights, self._valid, self._combine = own, rows, weights, valid, combine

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

    def __getitem__(self, field: str) -> Array:
        """A new tensor with the neighbours' values of a field."""
        return copied(self._rows(self._known(field)))

    def aggregate(self, field: str) -> Array:
        """A new tensor: the chosen rule on the value that this agent sent, and those that it received."""
        return self._combine(field, self._own[self._known(field)], self._rows(field), self._valid)

    def _known(self, field: str) -> str:
        if field not in self._own:
            raise LookupError(f"The message has no field {field!r}. It has {', '.join(map(repr, self._own))}.")
        return field
