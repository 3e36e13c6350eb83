from attacks.context import AttackContext, Traits


@Traits(sees="victim", on_wire=True, beats=False)
def garbage(ctx: AttackContext) -> None:
    """Random bytes, broken and deeply nested headers, and short, long, over-size and extra frames."""
    good = ctx.wire.frame(ctx.round, ctx.model)
    messages = [
        [ctx.rng.bytes(int(ctx.rng.integers(len(good))))],
        [good[:1] + b"\xc1" + good[2:]],  # a byte that msgpack never uses
        [b"\x3f" + b"\xdc\xff\xff" * 300],  # arrays of 65,535 arrays of 65,535 ...
        [good[:-3]],
        [good + b"more"],
        [good, b"an extra frame"],
    ]
    if ctx.round % 25 == 1:  # only now and then, since it costs the attacker its connection
        messages.append([good + bytes(len(good) + 4096)])
    for frames in messages:
        if not ctx.wire.send(*frames):
            return
