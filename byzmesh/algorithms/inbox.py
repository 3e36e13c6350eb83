"""What an agent received in an exchange."""

import operator
from collections.abc import Callable, Collection, Iterable, Mapping, Sequence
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
    has_own: bool = True
    """False for a server."""
    choose: Callable[[list[int]], object] = tuple
    """Is told the ids of each `among`."""
    weigh: Callable[[], object] = tuple
    """Is called whenever the algorithm gives `weights`."""


class Inbox:
    """What an agent received in one exchange. `inbox[field]` is a new tensor with a row per neighbour, in id order.

    Where a message was missing or refused, the row holds the agent's own value.
    """

    def __init__(self, fields: Collection[str], combine: Combine, neighbours: Neighbours | None = None) -> None:
        """The inbox of a whole block has no `neighbours`, and can only `aggregate`."""
        self._fields, self._combine = fields, combine
        self._has_own = neighbours is None or neighbours.has_own
        if neighbours is not None:
            self._neighbours = neighbours

    @property
    def b(self) -> int:
        """How many neighbours the rule takes to be Byzantine. Under `mean` and `none` that is 0."""
        return self._neighbours.b

    @property
    def senders(self) -> list[int]:
        """The id of each row's sender."""
        return list(self._neighbours.weights)

    @property
    def heard(self) -> list[int]:
        """The ids whose message arrived and was valid."""
        return [m for m, valid in zip(self._neighbours.weights, self._neighbours.valid, strict=True) if valid]

    @property
    def weights(self) -> list[float]:
        """The mixing weight of each row. The agent's own weight is 1 minus their sum."""
        return list(self._neighbours.weights.values())

    @property
    def valid(self) -> list[bool]:
        """False for a row whose message was missing or refused."""
        return list(self._neighbours.valid)

    @property
    def ages(self) -> list[int]:
        """How many rounds old each row is. All are 0, unless `--sync` is stale or async."""
        return list(self._neighbours.ages)

    def __getitem__(self, field: str) -> Array:
        """A new tensor with the neighbours' values of a field."""
        return copied(self._neighbours.rows(self._known(field)))

    def aggregate(
        self, field: str, weights: Sequence[float] | None = None, among: Iterable[int] | None = None
    ) -> Array:
        """Apply the run's rule to the value that this agent sent and those that it received. Returns a new tensor.

        `weights`, one for each row, replace the mixing weights. Many rules, such as `tm` and `median`, weigh all rows
        alike, and the run then warns. Under every rule, a weight of 0 leaves its row out, and b is then at most half of
        the remaining rows.

        With `among`, the rule gets only the rows of these ids. Those rows and the own value have equal weights, unless
        you give `weights`, one for each id.

        A server has no value of its own. It leaves out the rows that did not arrive, and scales the weights to sum to
        1.
        """
        if weights is not None:
            weights = list(map(float, weights))
            self._neighbours.weigh()
        if among is not None:
            weights = self._weights_among(list(map(operator.index, among)), weights)
        if weights is not None and len(weights) != len(self.senders):
            raise ValueError(f"aggregate takes one weight for each of the {len(self.senders)} neighbours.")
        if not self._has_own and (weights is not None or not all(self.valid)):
            weights = self._weights_at_a_server(self.weights if weights is None else weights)
        return self._combine(self._known(field), weights)

    def _weights_among(self, ids: list[int], given: Sequence[float] | None) -> list[float]:
        senders = self._neighbours.weights
        if strangers := [m for m in ids if m not in senders]:
            raise ValueError(f"among takes ids of inbox.senders, and {strangers[0]} is none of {list(senders)[:20]}.")
        if len(set(ids)) < len(ids):
            raise ValueError("among names an id twice. Name each once, and give weights to count one more.")
        if given is not None and len(given) != len(ids):
            raise ValueError(f"Beside among, aggregate takes one weight for each of its {len(ids)} ids.")
        self._neighbours.choose(ids)
        by_id = dict.fromkeys(ids, 1 / (len(ids) + 1)) if given is None else dict(zip(ids, given, strict=True))
        return [by_id.get(m, 0.0) for m in senders]

    def _weights_at_a_server(self, weights: Sequence[float]) -> list[float]:
        came = [weight if valid else 0.0 for weight, valid in zip(weights, self.valid, strict=True)]
        total = sum(came) or 1.0
        return [weight / total for weight in came]

    def _known(self, field: str) -> str:
        if field not in self._fields:
            raise LookupError(f"The message has no field {field!r}. It has {', '.join(map(repr, self._fields))}.")
        return field
