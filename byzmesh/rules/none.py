from byzmesh.core import Array, copied
from byzmesh.rules.context import Aggregate, RuleContext, virtual_weights


@virtual_weights("identity")
def none(own: Array, inbox: Array, ctx: RuleContext) -> Aggregate:
    """No cooperation: every agent keeps its own model."""
    return copied(own)
