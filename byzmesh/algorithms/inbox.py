"""What an agent received in a round, and its rule at work on that."""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence
from functools import partial
from typing import TYPE_CHECKING, Any

from byzmesh.algorithms.messages import Message
from byzmesh.core import Array, Logbook, computable, copied
from byzmesh.rules.context import Aggregate, RuleContext, split

if TYPE_CHECKING:
    from byzmesh.learning.learner import Learner

Combine = Callable[[str, Array, Array, Sequence[bool]], Array]
"""From a field's name, its own value, its rows and which of those are valid, to a new tensor."""


class Inbox:
    """A row per neighbour, in id order. Where a message is missing or was refused, the own value stands in."""

    def __init__(
        self,
        own: Message,
        rows: Callable[[str], Array],
        weights: Mapping[int, float],
        valid: Sequence[bool],
        combine: Combine,
    ) -> None:
        """`rows` gives a field's matrix as it was received, for the caller to overwrite."""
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


class Aggregator:
    """One agent's rule, with a context and a state for each field. Rules see every field as a flat vector of floats."""

    def __init__(
        self, rule: Callable[..., Aggregate], learner: Learner, id: int, seed: int, rounds: int, log: Logbook
    ) -> None:
        self._rule, self._learner, self._id, self._seed, self._rounds, self._log = rule, learner, id, seed, rounds, log
        self.states: dict[str, dict[Any, Any]] = {}
        self.place({}, 0)

    def place(self, weights: Mapping[int, float], b: int) -> None:
        """From now on, the rows come from these neighbours."""
        self.weights, self._b, self._contexts = weights, b, dict[str, RuleContext]()

    def __call__(
        self, k: int, field: str, own: Array, rows: Array, valid: Sequence[bool]
    ) -> tuple[Array, Sequence[float] | None]:
        """The rule's result, and the weight that each neighbour kept if the rule tells. It may overwrite `rows`."""
        if (vector := computable(own)) is not own:
            rows = computable(rows, leading=1)
        ctx = self._contexts.get(field) or self._contexts.setdefault(field, self._context(field, vector))
        ctx.state = self.states.setdefault(field, {})
        result, kept = split(self._rule(vector, rows, ctx.begin(k, valid)))
        self.states[field] = ctx.state
        return result if vector is own else result.reshape(own.shape), kept

    def _context(self, field: str, like: Array) -> RuleContext:
        from byzmesh.core.streams import field_stream

        ctx: RuleContext = RuleContext(
            weights=list(self.weights.values()),
            b=self._b,
            rounds=self._rounds,
            like=like,
            parameters=self._learner.parameters if like.shape == self._learner.model.shape else len(like),
            loss=lambda candidate: self._learner.loss(candidate, ctx.round),
            make_rng=partial(field_stream, self._seed, "rule", field, self._id),
            id=self._id,
            senders=list(self.weights),
            log=self._log,
            field=field,
        )
        return ctx
