"""launch --byz 2 --attack examples/my_attack.py:my_attack"""


def my_attack(ctx, *, scale: float = 1.0):
    """Send the mirror image of the honest neighbours' mean, as seen from the victim."""
    return ctx.model - scale * (ctx.mean - ctx.model)
