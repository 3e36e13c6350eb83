from attacks.context import AttackContext
from attacks.dissensus import dissensus
from byzmesh.core import Array


def isolation(ctx: AttackContext) -> Array:
    """Cancel the honest neighbours exactly, so that the weighted mean returns the victim's own model.

    Wu, Chen and Ling, 2023.
    """
    return dissensus(ctx, eps=1.0)
