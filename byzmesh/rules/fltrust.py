import math

from byzmesh.core import as_kind_of, copied, namespace, stacked, weighted_sum
from byzmesh.rules.context import Aggregate, Array, RuleContext, virtual_weights
from byzmesh.rules.geometry import gram, tame_statistics


@virtual_weights("uniform")
def fltrust(own: Array, inbox: Array, ctx: RuleContext) -> Aggregate:
    """Scale each neighbour's step to the length of the own step, and weigh it by max(0, their cosine).

    Cao, Fang, Liu and Gong, 2021, with the agent as its own root of trust. A step is s_m = x_m − v, where v is the
    previous result, and 0 in the first round. The own step s counts with the cosine 1.
    x ← v + Σ t_m·s_m·‖s‖/‖s_m‖ / Σ t_m, with t_m = max(0, cos(s_m, s)). Agents with unlike data step in
    unlike directions, so they then gain little over training alone.

    Paper: “FLTrust: Byzantine-robust Federated Learning via Trust Bootstrapping”, arXiv:2012.13995.
    """
    tame_statistics(own, inbox, ctx)
    steps = stacked([own, *inbox])
    zero = namespace(steps).zeros_like(steps[0])
    steps -= (origin := as_kind_of(zero, ctx.state.get("origin", zero)))
    products = gram(steps, zero, ctx)
    lengths = [math.sqrt(row[m]) for m, row in enumerate(products)]
    cosines = [dot / (lengths[0] * r) if lengths[0] * r else 0.0 for dot, r in zip(products[0], lengths, strict=True)]
    trust = [1.0, *(max(0.0, cosine) for cosine in cosines[1:])]
    shares = [each / sum(trust) for each in trust]
    result = origin + weighted_sum(
        steps, [w * lengths[0] / r if r else w for w, r in zip(shares, lengths, strict=True)]
    )
    if ctx.parameters < ctx.size:  # a stretched step could make a variance of BatchNorm negative
        result[ctx.parameters :] = origin[ctx.parameters :] + weighted_sum(steps[:, ctx.parameters :], shares)
    ctx.state["origin"] = copied(result)
    return as_kind_of(own, result), shares[1:]
