from attacks.context import Array, AttackContext, Crash, Traits
from byzmesh.core import Natural


@Traits(sees="victim", on_wire=True)
def crash(ctx: AttackContext, *, round: Natural = 100) -> Array:
    """Echo the victim's model until round `round`, and then exit without notice."""
    if ctx.round >= round:
        raise Crash
    return ctx.model
