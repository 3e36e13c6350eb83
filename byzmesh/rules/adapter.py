"""A user's rule takes one agent's tensors. This makes it a rule over blocks, and checks what it does."""

import math
from collections.abc import Callable
from functools import partial
from typing import Any

from byzmesh.core import Array, PluginFailed, as_kind_of, as_tensor, detach, magnitude, namespace, uploaded
from byzmesh.core.plugins import Call, seed_globals, seeds_undone
from byzmesh.rules.blocks import Aggregate, BlockContext, Member, split
from byzmesh.rules.context import RuleContext


def one_by_one(
    rule_of: Callable[[Member], Callable[..., Aggregate]], own: Array, inbox: Array, ctx: BlockContext
) -> Aggregate:
    """Give each agent of a block to its own copy of a rule, as a block of one."""
    if len(ctx.members) == 1:
        return rule_of(ctx.members[0])(own, inbox, ctx)
    xp = namespace(own)
    models = xp.empty(own.shape, dtype=own.dtype, device=own.device)
    kept = None
    for place, member in enumerate(ctx.members):
        one = slice(place, place + 1)
        models[one], weights = split(rule_of(member)(own[one], inbox[one], ctx.narrowed(one)))
        if weights is not None:
            if kept is None:
                kept = xp.full_like(ctx.weights, math.nan)
            kept[one] = uploaded(weights, kept)
    return models if kept is None else (models, kept)


def call_plugin(call: Call, given: Array, rows: Array, block: BlockContext) -> Aggregate:
    """Call a user's rule for a block of one."""
    import numpy as np

    from byzmesh.core.streams import keyed_seed

    (member,) = block.members
    ctx = _context(member, given.shape[1], block)
    own, inbox = as_tensor(given[0]), as_tensor(rows[0])
    version, largest = own._version, magnitude(given, rows)
    seed_globals(keyed_seed(block.seed, block.purpose, member.id, block.round))
    result = call(own, inbox, ctx)
    if own._version != version:
        raise PluginFailed(f"{call} wrote to `own`. Work on a .clone() of it.")
    detach(ctx.state, [own, inbox])
    member.states[block.field] = ctx.state
    model, kept = result if isinstance(result, tuple) and len(result) == 2 else (result, None)
    model = as_kind_of(given, call.vector(model, own))
    member.log.check_finite(str(call), block.round, largest, model)
    if kept is None:
        return model[None]
    return model[None], np.array([_weights(call, kept, rows.shape[1])])


def _context(member: Member, size: int, block: BlockContext) -> RuleContext:
    def loss(candidate: Any) -> float:
        with seeds_undone():
            return member.loss(candidate, block.round)

    d = block.weights.shape[1]
    return RuleContext(
        weights=block.weights[0].tolist(),
        b=block.b,
        rounds=block.rounds,
        size=size,
        parameters=block.parameters,
        loss=loss,
        make_rng=partial(block.rng, 0),
        round=block.round,
        valid=[True] * d if block.valid is None else block.valid[0].tolist(),
        state=member.states.get(block.field, {}),
        id=member.id,
        senders=block.senders[0].tolist(),
        log=member.log,
        field=block.field,
        ages=[0] * d if block.ages is None else block.ages[0].tolist(),
    )


def _weights(call: Call, kept: Any, d: int) -> list[float]:
    """What a plug-in returned as the weights kept, as d numbers."""
    try:
        numbers = kept.tolist() if getattr(kept, "ndim", None) == 1 else kept  # a tensor is slow to read by entries
        weights = [float(weight) for weight in numbers]
    except (TypeError, ValueError, RuntimeError):
        weights = None
    if weights is None or len(weights) != d:
        raise call.wrong(kept, f"a model, or that and one weight for each of the {d} neighbours")
    return weights
