from byzmesh.core import Array, keeps_a_vector, namespace
from byzmesh.rules.blocks import Aggregate, BlockContext
from byzmesh.rules.context import needs_own, virtual_weights
from byzmesh.rules.geometry import gram, mix, tame_statistics, with_own
from byzmesh.rules.gradients import divisor, root

MOST_STRETCH = 1e30
"""A step that is so much shorter than the own one gets no trust, since single precision could not stretch it."""


@needs_own("compares each step with the own one, and a server has no data to take one")
@virtual_weights("uniform")
@keeps_a_vector
def fltrust(own: Array, inbox: Array, ctx: BlockContext) -> Aggregate:
    """Scale each neighbour's step to the length of the own step, and weigh it by max(0, their cosine).

    Cao, Fang, Liu and Gong, 2021, with the agent as its own root of trust. Neighbour m's step is s_m = x_m − v, where v
    is the rule's previous result (0 in the first round). With the own step s and t_m = max(0, cos(s_m, s)), x ← v + Σ
    t_m·s_m·‖s‖/‖s_m‖ / Σ t_m. The sums include the own step, with t = 1.

    Agents with heterogeneous data step in different directions, so they gain little over training alone.

    Paper: “FLTrust: Byzantine-robust Federated Learning via Trust Bootstrapping”, arXiv:2012.13995.
    """
    tame_statistics(own, inbox, ctx)
    xp = namespace(own)
    zero = xp.zeros_like(own)
    origin = ctx.recall("origin", zero)
    steps = with_own(own, inbox)
    steps -= origin[:, None]
    products = gram(steps, zero, ctx)
    lengths = root(products.diagonal(0, 1, 2))
    own_length = lengths[:, :1]
    counts = (own_length > 0) & (own_length < MOST_STRETCH * lengths)
    trust = xp.where(counts, products[:, 0] / divisor(own_length * lengths, counts), 0).clip(min=0)
    trust[:, 0] = 1
    shares = trust / trust.sum(axis=1, keepdims=True)
    result = mix(zero, steps, xp.where(counts, shares * own_length / divisor(lengths, counts), shares))
    if ctx.parameters < own.shape[1]:  # a stretched step could make a variance of BatchNorm negative
        statistics = slice(ctx.parameters, None)
        result[:, statistics] = mix(zero[:, statistics], steps[:, :, statistics], shares)
    result += origin
    ctx.remember("origin", result)
    return result, shares[:, 1:]
