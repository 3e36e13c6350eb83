from attacks.context import Array, AttackContext, Crash, Traits
from byzmesh.core import Natural


@Traits(sees="victim", on_wire=True)
def crash(ctx: AttackContext, *, round: Natural = 100) -> Array:
    """Echo the victim's model until that round, then die without a word."""
    if ctx.round >= round:
        raise Crash
    return ctx.model
