from attacks.context import AttackContext, Traits


@Traits(sees="victim", takes_part=False)
def absent(ctx: AttackContext) -> None:
    """The control: the Byzantine agents leave the graph, and the honest agents keep the same shards."""
