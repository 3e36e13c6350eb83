"""The registry of rules, and the checks around a user's own."""

from byzmesh.core import Array, PluginFailed, as_kind_of, as_tensor, detach, magnitude
from byzmesh.core.plugins import Call, Contract, Registry, own_random_state, seed_from, seed_globals
from byzmesh.rules.context import Aggregate, RuleContext


def _checked(call: Call, given: Array, rows: Array, ctx: RuleContext) -> Aggregate:
    seed_globals(seed_from(ctx.make_rng(ctx.round)))
    own, inbox = as_tensor(given), as_tensor(rows)
    version, loss, largest = own._version, ctx.loss, magnitude(given, rows)
    ages = ctx.ages
    ctx.valid, ctx.ages = list(ctx.valid), list(ages)  # the agent's own lists change with the next round
    ctx.loss = own_random_state()(loss)  # it seeds the generators too
    try:
        result = call(own, inbox, ctx)
    finally:
        ctx.loss, ctx.ages = loss, ages
    if own._version != version:
        raise PluginFailed(f"{call} wrote to `own`. Work on a .clone() of it.")
    detach(ctx.state, [own, inbox])
    model, kept = result if isinstance(result, tuple) and len(result) == 2 else (result, None)
    model = as_kind_of(given, call.vector(model, own))
    ctx.log.check_finite(str(call), ctx.round, largest, model)
    if kept is None:
        return model
    try:
        weights = [float(weight) for weight in kept]
    except (TypeError, ValueError, RuntimeError):
        weights = None
    if weights is None or len(weights) != len(inbox):
        raise call.wrong(kept, f"a model, or that and one weight for each of the {len(inbox)} neighbours")
    return model, weights


WITHOUT_TOLERANCE = ("mean", "none")
"""The rules that assume no attackers, whatever b is."""
STEPS = Registry("step", "byzmesh.rules.steps")
RULES = Registry("rule", "byzmesh.rules", Contract(("own", "inbox", "ctx"), _checked, in_rounds=True), STEPS)
