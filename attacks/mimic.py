from collections.abc import Mapping

from attacks.blocks import AttackBlock, Blockwise, mean
from attacks.context import Traits
from byzmesh.core import Array, Count, stacked


@Blockwise()
@Traits(sees="all")
def mimic(ctx: AttackBlock, *, warmup: Count = 10) -> Array:
    """Repeat the honest agent that lies farthest out along the direction in which the honest models vary most.

    Karimireddy, He and Jaggi, 2022. The agent is chosen anew in each of the attack's first `warmup` rounds, and is
    fixed after that. An attacker that does not hear the chosen agent repeats the victim's own model.

    Paper: “Byzantine-Robust Learning on Heterogeneous Datasets via Bucketing”, arXiv:2006.09365.
    """
    for link in ctx.links:
        state, seen = ctx.state(link), ctx.seen(link)
        if link.victim.is_server:  # it is none of the clients
            seen = {m: model for m, model in seen.items() if m != link.victim.id}
        if ctx.round < state.setdefault("until", ctx.round + warmup) and state.get("round") != ctx.round:
            state.update(round=ctx.round, target=_most_extreme(seen) if seen else link.victim.id)
    return ctx.models([ctx.state(link)["target"] for link in ctx.links])


def _most_extreme(seen: Mapping[int, Array]) -> int:
    """The top eigenvector of the centred models' inner products holds their projections on that direction."""
    import numpy as np

    rows = stacked(list(seen.values()))
    rows -= mean(rows)
    products = np.nan_to_num((rows @ rows.T).tolist(), posinf=0, neginf=0)
    projections = np.linalg.eigh(products).eigenvectors[:, -1]
    return list(seen)[abs(projections).argmax()]
