"""What a Byzantine agent sends. Each attack is one file with one function of the same name:

    def my_attack(ctx: AttackContext, *, option: float = 1.0) -> Array | None

It is called once per victim and round, and returns the victim's message, or None to send nothing.
"""
