from attacks.blocks import AttackBlock, Blockwise
from attacks.context import Traits
from attacks.hiding import Direction, pushed
from byzmesh.core import Array, namespace


@Blockwise()
@Traits(before=True)
def min_max(ctx: AttackBlock, *, direction: Direction = "std") -> Array:
    """Move away from the honest mean, but stay within M of every honest model, M being their largest distance.

    Shejwalkar and Houmansadr, 2021. The message is mean − γ·p. The direction p is the honest standard deviation
    (`std`), the sign of the mean step (`sign`), or the mean step (`unit`). With e_m = x_m − mean: γ = min_m
    [−p·e_m + √((p·e_m)² + ‖p‖²(M² − ‖e_m‖²))]/‖p‖².

    Paper: “Manipulating the Byzantine: Optimizing Model Poisoning Attacks and Defenses for Federated Learning”, NDSS.
    """
    return pushed(ctx, direction, _gamma)


def _gamma(products: Array, along: Array, square: Array) -> Array:
    xp = namespace(products)
    own = products.diagonal(0, 1, 2)
    widest = xp.amax(own[:, :, None] + own[:, None] - 2 * products, (1, 2))
    room = along * along + square[:, None] * (widest[:, None] - own)
    return xp.amin(xp.sqrt(room.clip(min=0)) - along, 1) / square
