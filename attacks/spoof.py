from attacks.context import AttackContext, Traits


@Traits(sees="victim", on_wire=True, beats=False)
def spoof(ctx: AttackContext) -> None:
    """Claim to be an honest neighbour of the victim, in the message header and when authenticating."""
    candidates = ctx.victim.honest or [ctx.victim.id]
    other = candidates[ctx.round % len(candidates)]
    frame = ctx.wire.frame(ctx.round, -ctx.model, sender=other)
    ctx.wire.send(frame)
    ctx.wire.send_as(other, frame)
