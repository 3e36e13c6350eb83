from byzmesh.core import Array, Count, identity, uploaded
from byzmesh.rules.blocks import BlockContext
from byzmesh.rules.geometry import distances_of_all, remix, tame_statistics
from byzmesh.rules.steps import leaves, with_centre
from byzmesh.rules.weighing import equal_weights


@leaves(lambda d, size=2: d // size)
def bucketing(own: Array, inbox: Array, ctx: BlockContext, *, size: Count = 2) -> tuple[Array, Array]:
    """Shuffle all d + 1 models into groups of `size`, and give the rule the groups' means.

    Karimireddy, He and Jaggi, 2022. The last group may be smaller. A group's weight is the sum of its members' weights.

    Rules trust the own model, but its group may hold an attacker. So the mean that is nearest to the own model acts as
    the own model. The rule then sees ⌊d/size⌋ neighbours, of which up to b may be Byzantine.

    Paper: “Byzantine-Robust Learning on Heterogeneous Datasets via Bucketing”, arXiv:2006.09365.
    """
    import numpy as np

    tame_statistics(own, inbox, ctx)
    n = ctx.count
    groups = -(-n // size)
    grouped = np.zeros((len(own), groups, n), bool)
    for agent in range(len(own)):
        grouped[agent, np.arange(n) // size, ctx.rng(agent).permutation(n)] = True
    matrix = uploaded(equal_weights(grouped), ctx.weights)
    if not ctx.has_own:
        matrix = with_centre(matrix)
        return remix(own, inbox, matrix), matrix
    first = remix(own, inbox, matrix)
    means = inbox[:, : groups - 1]
    nearest = distances_of_all(first, means, own, ctx).argmin(axis=1)
    swap = _swap_with_first(nearest, identity(matrix, groups))
    return remix(first, means, swap), swap @ matrix


def _swap_with_first(rows: Array, unit: Array) -> Array:
    """For each agent, the matrix that lets one of its rows change places with the first."""
    change = unit[0] - unit[rows]
    return unit - change[:, :, None] * change[:, None]
