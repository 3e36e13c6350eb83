"""`scale=search`: the attacker tries several strengths against its victim's rule, and sends the worst."""

import math
from collections.abc import Sequence
from typing import Literal, NamedTuple, TypeAlias

from attacks.blocks import AttackBlock, mean, picked
from byzmesh.core import Array, as_tensor

Scale: TypeAlias = float | Literal["search"]
SEARCH = "search"
STEPS = 4
"""Strengths are 2^(level/STEPS)."""
MOVES = (1, 4, 1, 10)
AFRESH = 50
LADDER = range(-10 * STEPS, 10 * STEPS + 1, STEPS)


class Line(NamedTuple):
    """For each link, the messages start + scale·direction. A start of None is 0."""

    start: Array | None
    direction: Array

    def at(self, places: Sequence[int], scales: Array) -> Array:
        """For each place in the block, the message at the scale in that row of a column."""
        messages = picked(self.direction, places) * scales
        if self.start is not None:
            messages += picked(self.start, places)
        return messages


def scaled(ctx: AttackBlock, line: Line, scale: Scale | None, defaults: Sequence[float], harmless: float = 0) -> Array:
    """Each link's message at that scale, at its default for None, or at the one that a search finds.

    The messages take the memory of the line's direction.
    """
    if isinstance(scale, str):
        factor = ctx.column(_searched(ctx, line, defaults, harmless))
    else:
        factor = ctx.column(defaults) if scale is None else scale
    messages = line.direction
    messages *= factor
    if line.start is not None:
        messages += line.start
    return messages


def _searched(ctx: AttackBlock, line: Line, defaults: Sequence[float], harmless: float) -> list[float]:
    """For each link, the scale that moves the victim farthest from its honest average.

    A strength is a scale's excess over the `harmless` one. Each round tries the default scale, the last best
    strength, and one move below and above that. Now and then the whole ladder takes the place of the moves.
    """
    keys = [f"level/{link.victim.id}" for link in ctx.links]
    levels = [_levels(ctx.state(link).get(key), ctx.round) for link, key in zip(ctx.links, keys, strict=True)]
    candidates = [
        [*(harmless + 2 ** (level / STEPS) for level in tried), default]
        for tried, default in zip(levels, defaults, strict=True)
    ]
    found = []
    for place, (*harms, harm_of_default) in enumerate(_harms(ctx, line, candidates)):
        best = harms.index(max(harms))
        ctx.state(ctx.links[place])[keys[place]] = levels[place][best]
        found.append(candidates[place][best] if harms[best] > harm_of_default else defaults[place])
    return found


def _levels(last: int | None, k: int) -> list[int]:
    """The levels to try in round k, after `last` did best."""
    if last is None:
        return list(LADDER)
    if k % AFRESH == 0:
        return list(LADDER) if last in LADDER else [*LADDER, last]
    move = MOVES[k % len(MOVES)]
    return [level for level in (last, last - move, last + move) if LADDER[0] <= level <= LADDER[-1]]


def _harms(ctx: AttackBlock, line: Line, candidates: Sequence[Sequence[float]]) -> list[list[float]]:
    """For each link and candidate scale, how far the rule's result lies from the victim's honest average, squared."""
    centre = mean(ctx.honest())
    centre += (ctx.model - centre) / (len(ctx.neighbours[0]) + 1)
    places = [place for place, tried in enumerate(candidates) for _ in tried]
    scales = ctx.column([scale for tried in candidates for scale in tried])
    harms: list[list[float]] = [[] for _ in candidates]
    for batch in ctx.batches(len(places)):
        offsets = ctx.rule(places[batch], line.at(places[batch], scales[batch]))
        offsets -= picked(centre, places[batch])
        for place, offset in zip(places[batch], offsets, strict=True):
            harms[place].append(_squared_length(offset))
    return harms


def _squared_length(offset: Array) -> float:
    """−1 for NaN, so that any other harm is larger."""
    squared = float(offset.dot(offset))
    if not math.isfinite(squared):
        squared = float(as_tensor(offset).double().square().sum())
    return -1.0 if math.isnan(squared) else squared
