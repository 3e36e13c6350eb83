"""A rule at work on blocks of agents: the honest agents' own, and an attacker's copy of its victims'."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from functools import cache, partial
from typing import TYPE_CHECKING, Any

from byzmesh.core import Array, Logbook, computable, copied, stacked
from byzmesh.core.plugins import Choice
from byzmesh.rules.context import RuleContext, split
from byzmesh.rules.registry import RULES

if TYPE_CHECKING:
    import numpy as np
    from numpy.typing import NDArray


@dataclass(eq=False)
class Member:
    """One agent that runs the rule."""

    id: int
    log: Logbook
    loss: Callable[[Array, int], float]
    """The loss of a candidate model on the agent's batch of a round."""
    states: dict[str, dict[Any, Any]] = field(default_factory=dict)
    """By field: what the rule keeps from round to round."""


@dataclass(eq=False)
class Block:
    """G agents whose inboxes have D rows each, and who assume the same number of attackers."""

    members: Sequence[Member]
    senders: "NDArray[np.int64]"
    """(G, D): the id behind each row."""
    weights: "NDArray[np.float64]"
    """(G, D): the mixing weight of each row."""
    b: int


class Aggregator:
    """Calls a rule, which sees every field as flat vectors of floats."""

    def __init__(
        self, rule: Choice, seed: int, rounds: int, entries: int, parameters: int, stream_of: Callable[[str], str]
    ) -> None:
        self._seed, self._rounds, self._stream_of = seed, rounds, stream_of
        self._entries, self._parameters = entries, parameters
        self.is_plugin = RULES.is_plugin(rule.name)
        self._rule_of = cache(lambda member: RULES.bind(rule))

    def __call__(
        self,
        block: Block,
        k: int,
        field: str,
        own: Array,
        rows: Array,
        valid: "NDArray[np.bool_] | None" = None,
        ages: "NDArray[np.int64] | None" = None,
        weights: Sequence[float] | None = None,
    ) -> tuple[Array, Array | None]:
        """The results in new memory, and the weight that each row kept if the rule tells. It may overwrite `rows`."""
        import numpy as np

        from byzmesh.core.streams import field_stream

        vectors, rows = computable(own, leading=1), computable(rows, leading=2)
        valid = np.ones(block.senders.shape, bool) if valid is None else valid
        ages = np.zeros(block.senders.shape, int) if ages is None else ages
        given = block.weights if weights is None else np.array([weights], float)
        used = np.arange(given.shape[1]) if weights is None else given[0].nonzero()[0]
        b = block.b
        if len(used) < given.shape[1]:
            if not len(used):
                return copied(vectors).reshape(own.shape), None
            b = min(b, len(used) // 2)
            rows = rows[:, used.tolist()]
        size = vectors.shape[1]
        results, kept, tells = [], np.zeros(given.shape), False
        for place, member in enumerate(block.members):
            ctx = RuleContext(
                weights=given[place, used].tolist(),
                b=b,
                rounds=self._rounds,
                like=vectors[place],
                parameters=self._parameters if size == self._entries else size,
                loss=partial(_loss, member, k),
                make_rng=partial(field_stream, self._seed, "rule", self._stream_of(field), member.id),
                round=k,
                valid=valid[place, used].tolist(),
                state=member.states.get(field, {}),
                id=member.id,
                senders=block.senders[place, used].tolist(),
                log=member.log,
                field=field,
                ages=ages[place, used].tolist(),
            )
            result, told = split(self._rule_of(member)(vectors[place], rows[place], ctx))
            member.states[field] = ctx.state
            results.append(result)
            if told is not None:
                kept[place, used], tells = told, True
        return stacked(results).reshape(own.shape), kept if tells else None


def _loss(member: Member, k: int, candidate: Array) -> float:
    return member.loss(candidate, k)
