from attacks.context import AttackContext, Traits


@Traits(sees="victim", on_wire=True, beats=False)
def silent(ctx: AttackContext) -> None:
    """Connect, and then send nothing."""
