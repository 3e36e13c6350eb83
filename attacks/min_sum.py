from attacks.blocks import AttackBlock, Blockwise
from attacks.context import Traits
from attacks.hiding import Direction, pushed
from byzmesh.core import Array, namespace


@Blockwise()
@Traits(before=True)
def min_sum(ctx: AttackBlock, *, direction: Direction = "std") -> Array:
    """Move away from the honest mean, until the summed squared distance to the honest models reaches a bound.

    Shejwalkar and Houmansadr, 2021. The bound is the largest such sum that an honest model has. The message is
    mean − γ·p, with γ = max_m ‖x_m − mean‖/‖p‖ and p as in min-max. This follows their paper. Their code takes the
    least honest sum, which gives a weaker attack.

    Paper: “Manipulating the Byzantine: Optimizing Model Poisoning Attacks and Defenses for Federated Learning”, NDSS.
    """
    return pushed(ctx, direction, _gamma)


def _gamma(products: Array, along: Array, square: Array) -> Array:
    xp = namespace(products)
    return xp.sqrt(xp.amax(products.diagonal(0, 1, 2), 1) / square)
