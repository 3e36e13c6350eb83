"""`scale=search`: the attacker tries several strengths against its victim's rule, and sends the worst."""

import math
from collections.abc import Callable
from typing import Literal, TypeAlias

from attacks.context import AttackContext
from byzmesh.core import Array, as_array, as_tensor

Scale: TypeAlias = float | Literal["search"]
Forge = Callable[[float], Array]
"""From a scale to a message."""
STEPS = 4
"""Strengths are 2^(level/STEPS)."""
MOVES = (1, 4, 1, 10)
AFRESH = 50
LADDER = range(-10 * STEPS, 10 * STEPS + 1, STEPS)


def scaled(ctx: AttackContext, forge: Forge, scale: Scale, default: float, harmless: float = 0) -> Array:
    """The message at that scale, or at the one that moves the victim farthest from its honest average.

    A strength is a scale's excess over the `harmless` one. Each round tries the `default` scale, the last best
    strength, and one move below and above that. Now and then the whole ladder takes the place of the moves.
    """
    if not isinstance(scale, str):
        return forge(scale)
    key, centre = f"level/{ctx.victim.id}", ctx.average

    def harm(scale: float) -> float:
        offset = as_array(ctx.rule(forge(scale)) - centre)
        if not math.isfinite(squared := float(offset.dot(offset))):
            squared = float(as_tensor(offset).double().square().sum())
        return -1.0 if math.isnan(squared) else squared

    levels = list(LADDER)
    if (last := ctx.state.get(key)) is not None and ctx.round % AFRESH:
        move = MOVES[ctx.round % len(MOVES)]
        levels = [level for level in (last, last - move, last + move) if LADDER[0] <= level <= LADDER[-1]]
    elif last is not None and last not in levels:
        levels.append(last)
    harms = {level: harm(harmless + 2 ** (level / STEPS)) for level in levels}
    best = ctx.state[key] = max(harms, key=harms.__getitem__)
    return forge(harmless + 2 ** (best / STEPS) if harms[best] > harm(default) else default)


def line(start: Array, direction: Array) -> Forge:
    """scale ↦ start + scale·direction."""
    return lambda scale: start + direction * scale
