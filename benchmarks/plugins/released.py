"""Plug-ins as they were written for version 0.1.0, under its module and attribute names. Do not update them."""

import torch

from agent.learning.dealing import Deck
from agent.learning.schedules import Pace
from agent.rules.context import RuleContext, virtual_weights
from agent.rules.tm import tm
from attacks.context import AttackContext, Traits


@virtual_weights("uniform")
def smoothed(own, inbox, ctx: RuleContext, *, share: float = 0.5):
    """The trimmed mean, pulled towards its own last result, with a little noise."""
    ctx.stand_in.copy_(tm(own, inbox, ctx))
    torch.lerp(ctx.stand_in, ctx.state.get("last", own), share, out=ctx.out)
    ctx.out[: ctx.judged] += (ctx.rng.normal() + torch.randn(ctx.size)[: ctx.judged]) / 1000
    ctx.state["last"], ctx.state[7] = ctx.out, [ctx.round, len(ctx.arrays[1]), len(ctx.chunks + ctx.judged_chunks)]
    return ctx.out


@Traits(before=True, trains=True)
def probing(ctx: AttackContext):
    """Send the honest model, moved against the victim's step and against what its rule would make of that."""
    ctx.state[ctx.victim.id] = calls = ctx.state.get(ctx.victim.id, 0) + 1
    honest = ctx.train() - (ctx.model - ctx.before[ctx.victim.id])
    return honest + (ctx.rule(honest) - ctx.average) / calls + torch.randn(()) / 100


def striped(deck: Deck):
    """Deal the shuffled samples in turn."""
    return [deck.order[n : deck.total : deck.holders] for n in range(deck.holders)]


def halving(k, pace: Pace):
    """Half the step size every ten rounds."""
    return pace.lr / 2 ** (k // 10)
