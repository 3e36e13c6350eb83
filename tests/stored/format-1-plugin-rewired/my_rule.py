"""launch --byz 2 --rule examples/my_rule.py:my_rule:reach=1.5"""


def my_rule(own, inbox, ctx, *, reach: float = 1.2):
    """Average with the neighbours that are at most reach times as far as the median one."""
    distances = (inbox - own).norm(dim=1)
    kept = (distances <= reach * distances.median()) / (len(inbox) + 1)
    return own + kept @ (inbox - own), kept
