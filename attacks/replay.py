from attacks.context import Array, AttackContext, Traits


@Traits(sees="victim", on_wire=True)
def replay(ctx: AttackContext) -> Array:
    """Echo the victim's model twice, along with forged messages for a past round and future ones."""
    forged = -ctx.model
    ctx.wire.send(ctx.wire.frame(ctx.round, ctx.model))
    for k in (ctx.round - 2, ctx.round + 50, 2**62):
        if k >= 0:
            ctx.wire.send(ctx.wire.frame(k, forged))
    return ctx.model
