from byzmesh.core import Array, Count, ascending
from byzmesh.rules.blocks import Aggregate, BlockContext
from byzmesh.rules.context import Degree, virtual_weights
from byzmesh.rules.geometry import mix, squared_distances, tame_statistics
from byzmesh.rules.weighing import equal_weights, ranks


@virtual_weights("uniform")
@Degree(2, 2, "scores by at least the one nearest model, and may choose an attacker's", counts_own=True)
def multi_krum(own: Array, inbox: Array, ctx: BlockContext, *, m: Count | None = None) -> Aggregate:
    """The plain mean of the m models with the best Krum scores; by default d + 1 − b of them.

    Blanchard, El Mhamdi, Guerraoui and Stainer, 2017. A model's score is its summed squared distance to the d − b − 1
    nearest other models. The own model is one of the candidates. Ties go to the own model, and then to the lower id.
    x ← (Σ of those m models)/m.

    Paper: “Machine Learning with Adversaries: Byzantine Tolerant Gradient Descent”, NeurIPS.
    """
    tame_statistics(own, inbox, ctx)
    n = ctx.count
    scores = krum_scores(squared_distances(own, inbox, ctx), n, ctx.b)
    best = ranks(scores) < (m or max(1, n - ctx.b))
    weights = ctx.of_rows(equal_weights(best))
    return mix(own, inbox, weights), weights


def krum_scores(apart: Array, n: int, b: int) -> Array:
    """Each model's summed squared distance to the n − b − 2 nearest others, where n models compete."""
    count = min(max(1, n - b - 2), n - 1)
    return ascending(apart)[:, :, 1 : 1 + count].sum(axis=2)
