from attacks.context import Array, AttackContext, Traits
from byzmesh.core import Count


@Traits(sees="victim", on_wire=True)
def flood(ctx: AttackContext, *, copies: Count = 20) -> Array:
    """Echo the victim's model, and send `copies` more copies of it, as fast as the victim reads."""
    frame = ctx.wire.frame(ctx.round, ctx.model)
    for _ in range(copies):
        if not ctx.wire.send(frame):
            break
    return ctx.model
