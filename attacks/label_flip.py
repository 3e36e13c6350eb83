from attacks.context import AttackContext, Traits
from byzmesh.core import Array


@Traits(sees="victim", trains=True)
def label_flip(ctx: AttackContext) -> Array:
    """Train and gossip like an honest agent, but with every label y turned into C − 1 − y."""
    return ctx.train(lambda y, classes: classes - 1 - y)
