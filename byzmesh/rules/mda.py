from byzmesh.core import Array, on_host
from byzmesh.rules.blocks import Aggregate, BlockContext
from byzmesh.rules.context import Degree, virtual_weights
from byzmesh.rules.geometry import mix, squared_distances, tame_statistics
from byzmesh.rules.weighing import equal_weights


@virtual_weights("uniform")
@Degree(2, 0, "may average the attackers alone", most_b=12, counts_own=True)
def mda(own: Array, inbox: Array, ctx: BlockContext) -> Aggregate:
    """Minimum-diameter averaging: the plain mean of the d + 1 − b models that have the least diameter.

    El Mhamdi et al., 2020. The own model is one of the candidates. The diameter shrinks only if one model of the
    farthest pair is dropped, so the rule tries 2^b sets instead of all C(d + 1, b). Among sets of equal diameter, it
    takes the one with the least variance.

    Paper: “Genuinely Distributed Byzantine Machine Learning”.
    """
    import numpy as np

    Degree.of(mda).check("mda", ctx.b)
    tame_statistics(own, inbox, ctx)
    apart = on_host(squared_distances(own, inbox, ctx))  # which sets are tried hangs on the data
    chosen = np.zeros(apart.shape[:2], bool)
    for agent, each in enumerate(apart):
        chosen[agent, _tightest(each, ctx.b)] = True
    weights = ctx.of_rows(equal_weights(chosen))
    return mix(own, inbox, weights), weights


def _tightest(apart: Array, b: int) -> list[int]:
    """All but b of one agent's models, with the least diameter."""

    def spread(kept: list[int]) -> tuple[float, float]:
        among = apart[kept][:, kept]
        return among.max(), among.sum()

    sets = [list(range(len(apart)))]
    for _ in range(min(b, len(apart) - 1)):
        sets = [[m for m in kept if m != end] for kept in sets for end in _farthest_pair(apart, kept)]
    return min(sets, key=spread)


def _farthest_pair(apart: Array, kept: list[int]) -> tuple[int, int]:
    first, second = divmod(apart[kept][:, kept].argmax(), len(kept))
    return kept[first], kept[second]
