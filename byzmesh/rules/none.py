from byzmesh.core import Array, copied
from byzmesh.rules.blocks import Aggregate, BlockContext
from byzmesh.rules.context import needs_own, virtual_weights


@needs_own("keeps the own model, so the server's would never change")
@virtual_weights("identity")
def none(own: Array, inbox: Array, ctx: BlockContext) -> Aggregate:
    """No cooperation: every agent keeps its own model.

    x ← x. This is training alone, as in Theorem 7 of Ye, Sun and Ling, arXiv:2506.09438.
    """
    return copied(own)
