"""What the attacks that hide among the honest steps share."""

import math
from collections.abc import Callable
from typing import Literal

from attacks.blocks import AttackBlock, mean
from byzmesh.core import Array, namespace, uploaded, weighted_sum, zeros
from byzmesh.rules.geometry import offset_products

Direction = Literal["std", "sign", "unit"]


def origin(ctx: AttackBlock) -> Array:
    """Each victim's model before its step. An honest step is a model minus this."""
    return ctx.before([link.victim.id for link in ctx.links])


def mean_and_deviation(honest: Array) -> tuple[Array, Array]:
    """The mean of rows (G, H, P) over H, and their standard deviation with the n − 1 divisor. It overwrites them."""
    count, centre = honest.shape[1], mean(honest)
    honest -= centre[:, None]
    honest *= honest
    variance = weighted_sum(honest, [1 / max(1, count - 1)] * count)
    return centre, namespace(variance).sqrt(variance, out=variance)


def pushed(ctx: AttackBlock, direction: Direction, gamma: Callable[[Array, Array, Array], Array]) -> Array:
    """mean − γ·p. With e_m = x_m − mean, `gamma` is given all e_m·e_j (G, H, H), all p·e_m (G, H), and ‖p‖² (G,).

    γ·p does not depend on the length of p, so `unit` needs no normalizing.
    """
    xp = namespace(ctx.initial)
    if direction == "std":
        centre, p = mean_and_deviation(ctx.honest())
    else:
        centre = mean(ctx.honest())
        p = centre - origin(ctx)
    if direction == "sign":
        p = xp.sign(p)
    products = _products(ctx, centre, p)
    square = xp.where(products[:, -1, -1] > 0, products[:, -1, -1], math.nan)
    found = uploaded(gamma(products[:, :-1, :-1], products[:, -1, :-1], square), p)[:, None]
    p *= -found
    p += centre
    return xp.where(xp.isfinite(found), p, centre)


def _products(ctx: AttackBlock, centre: Array, p: Array) -> Array:
    """(G, H + 1, H + 1): the inner products among the honest offsets from `centre`, and p, which comes last."""
    xp = namespace(p)
    rows = xp.concatenate([ctx.honest(), p[:, None]], axis=1)
    rows[:, :-1] -= centre[:, None]
    return offset_products(rows, xp.broadcast_to(zeros(p, 1), p.shape), p.shape[1])
