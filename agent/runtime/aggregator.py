"""An agent's rule at work: the honest agent's own, and an attacker's copy of a victim's."""

from collections.abc import Mapping, Sequence
from functools import partial
from typing import Any

from agent.runtime.config import AgentConfig
from byzmesh.core import Array, Logbook, computable, copied
from byzmesh.core.plugins import Function
from byzmesh.core.streams import field_stream
from byzmesh.learning.learner import Learner
from byzmesh.rules.context import RuleContext, split

Kept = Sequence[float] | None


class Aggregator:
    """One agent's rule, with a context and a state for each field. Rules see every field as a flat vector of floats."""

    def __init__(self, rule: Function, learner: Learner, config: AgentConfig, id: int, log: Logbook) -> None:
        self._rule, self._learner, self._config, self._id, self._log = rule, learner, config, id, log
        self.states: dict[str, dict[Any, Any]] = {}
        self.place({}, 0)

    def place(self, weights: Mapping[int, float], b: int, ages: Sequence[int] = ()) -> None:
        """From now on, the rows come from these neighbours. The caller keeps their `ages` up to date."""
        self.weights, self._b, self._ages, self._contexts = weights, b, ages, dict[str, RuleContext]()

    def __call__(
        self, k: int, field: str, own: Array, rows: Array, valid: Sequence[bool], weights: Kept = None
    ) -> tuple[Array, Kept]:
        """The rule's result, and the weight that each neighbour kept if the rule tells. It may overwrite `rows`."""
        if (vector := computable(own)) is not own:
            rows = computable(rows, leading=1)
        if weights is None:
            ctx = self._contexts.get(field) or self._contexts.setdefault(field, self._context(field, vector))
            result, kept = self._apply(vector, rows, ctx.begin(k, valid))
        else:
            result, kept = self._weighed(vector, rows, self._context(field, vector).begin(k, valid), weights)
        return result if vector is own else result.reshape(own.shape), kept

    def _weighed(self, own: Array, rows: Array, ctx: RuleContext, weights: Sequence[float]) -> tuple[Array, Kept]:
        """A row whose weight is 0 is left out, also for a rule that weighs all rows alike."""
        used = [row for row, weight in enumerate(weights) if weight]
        ctx.weights = [weights[row] for row in used]
        if len(used) == len(weights):
            return self._apply(own, rows, ctx)
        if not used:
            return copied(own), None
        ctx.b = min(ctx.b, len(used) // 2)  # the most that are a minority, with the own value
        ctx.senders = [ctx.senders[row] for row in used]
        ctx.valid = [ctx.valid[row] for row in used]
        ctx.ages = [ctx.ages[row] for row in used]
        result, kept = self._apply(own, rows[used], ctx)
        if kept is None:
            return result, None
        by_row = dict(zip(used, kept, strict=True))
        return result, [by_row.get(row, 0.0) for row in range(len(weights))]

    def _apply(self, own: Array, rows: Array, ctx: RuleContext) -> tuple[Array, Kept]:
        ctx.state = self.states.get(ctx.field, {})
        aggregate = split(self._rule(own, rows, ctx))
        self.states[ctx.field] = ctx.state
        return aggregate

    def _context(self, field: str, like: Array) -> RuleContext:
        ctx: RuleContext = RuleContext(
            weights=list(self.weights.values()),
            b=self._b,
            rounds=self._config.rounds,
            like=like,
            parameters=self._learner.parameters if like.shape == self._learner.model.shape else len(like),
            loss=lambda candidate: self._learner.loss(candidate, ctx.round),
            make_rng=partial(field_stream, self._config.seed, "rule", self._config.profile.stream_of(field), self._id),
            id=self._id,
            senders=list(self.weights),
            log=self._log,
            field=field,
            ages=self._ages,
        )
        return ctx
