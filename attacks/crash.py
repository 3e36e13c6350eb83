from typing import Annotated

from annotated_types import Ge

from attacks.context import Array, AttackContext, Crash, Traits


@Traits(sees="victim", on_wire=True)
def crash(ctx: AttackContext, *, round: Annotated[int, Ge(0)] = 100) -> Array:
    """Echo the victim's model until that round, then die without a word."""
    if ctx.round >= round:
        raise Crash
    return ctx.model
