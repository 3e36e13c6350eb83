from byzmesh.core import Array, ascending, chunks, identity, namespace, uploaded, zeros
from byzmesh.rules.blocks import BlockContext
from byzmesh.rules.context import Degree
from byzmesh.rules.geometry import distances, tame_statistics, with_own
from byzmesh.rules.weighing import clipping


@Degree(2, 0, "may leave an attacker unclipped", counts_own=True)
def arc(own: Array, inbox: Array, ctx: BlockContext) -> tuple[Array, Array]:
    """Adaptive robust clipping: clip each x_m − x to the (j + 1)-th largest distance, j = ⌊2b(n − b)/n⌋.

    Allouah et al., 2025. Here the clipping is centred on the own model, which counts among the n = d + 1 models with
    the distance 0.

    Paper: “Adaptive Gradient Clipping for Robust Federated Learning”, arXiv:2405.14432.
    """
    tame_statistics(own, inbox, ctx)
    n = ctx.count
    b = min(ctx.b, n - 1)
    far = with_own(zeros(ctx.weights, len(own)), distances(inbox, own, ctx))
    radius = ascending(far)[:, -1 - 2 * b * (n - b) // n, None]
    shares = clipping(namespace(far).ones_like(far), far, radius)[:, :, None]
    theirs, rest = uploaded(shares[:, 1:], own), uploaded(1 - shares[:, 1:], own)
    for part in chunks(own, own.shape[1]):
        rows = inbox[:, :, part]
        rows *= theirs
        rows += rest * own[:, None, part]
    unit = identity(far, far.shape[1])
    return own, shares * unit + (1 - shares) * unit[0]
