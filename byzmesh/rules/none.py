from byzmesh.core.arrays import Tensor
from byzmesh.rules.context import Aggregate, RuleContext, virtual_weights


@virtual_weights("identity")
def none(own: Tensor, inbox: Tensor, ctx: RuleContext) -> Aggregate:
    """No cooperation: every agent keeps its own model."""
    return own.clone()
