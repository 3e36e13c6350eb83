from typing import Annotated

from annotated_types import Ge, Le

from attacks.context import Array, AttackContext, Traits


@Traits(sees="victim", on_wire=True)
def slow(ctx: AttackContext, *, delay: Annotated[float, Ge(0), Le(86400)] = 0.1) -> Array:
    """Echo the victim's model, delay seconds late in every round."""
    ctx.wire.stall(delay)
    return ctx.model
