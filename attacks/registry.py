"""The registry of attacks, and the checks around a user's own."""

from __future__ import annotations

import math

from attacks.context import AttackContext, timing
from byzmesh.core.arrays import Tensor, magnitude
from byzmesh.core.errors import PluginFailed
from byzmesh.core.plugins.calling import Call, Contract
from byzmesh.core.plugins.guards import own_random_state, seed_from, seed_globals
from byzmesh.core.plugins.registry import Registry
from byzmesh.core.state import detach


def _checked(call: Call, ctx: AttackContext) -> Tensor | None:
    seed_globals(seed_from(ctx.make_rng()))
    # Other victims' messages are forged from the same tensors, so a write to them must not pass unnoticed.
    shared = [ctx.model, *ctx.seen.values()]
    versions = [tensor._version for tensor in shared]
    ctx.rule, ctx.train = own_random_state()(ctx.rule), own_random_state()(ctx.train)  # they seed the generators too
    message = call(ctx)
    detach(ctx.state, [*shared, *ctx.before.values()])
    if versions != [tensor._version for tensor in shared]:
        raise PluginFailed(f"{call} wrote to a model that it was shown. Work on a .clone() of it.")
    if message is None:
        return None
    if not math.isfinite(magnitude(forged := call.vector(message, ctx.model))):
        ctx.log.check_finite(str(call), ctx.round, magnitude(*shared), forged)
    return forged


ATTACKS = Registry("attack", "attacks", Contract(("ctx",), _checked, in_rounds=True), common=timing)
