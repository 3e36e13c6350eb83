"""The model with which an agent joins a run, or comes back to it."""

from collections.abc import Sequence

from agent.runtime.aggregator import Aggregator
from byzmesh.core import Array, as_array, as_tensor, copied


def joining_model(
    rule: Aggregator, k: int, field: str, own: Array, rows: Array, senders: Sequence[int], valid: Sequence[bool], b: int
) -> Array:
    """The rule's aggregate of the neighbours, at equal weights.

    Rules lean on the own model, and a joiner's is out of date. So the median of those that were heard stands in for it,
    without any weight. Unless they are over 2b and at least two, one peer could set that. The own model then keeps its
    say, and stands in for those that were not heard, as in any round.
    """
    if not (heard := [row for row, sound in enumerate(valid) if sound]):
        return own
    if len(heard) < max(2, 2 * b + 1):
        rows[[not sound for sound in valid]] = own
        rule.place(dict.fromkeys(senders, 1 / (len(senders) + 1)), b)
        return rule(k, field, copied(own), rows, valid)[0]
    ranked = as_tensor(rows := rows[heard]).sort(dim=0).values
    median = as_array(ranked[(len(heard) - 1) // 2] / 2 + ranked[len(heard) // 2] / 2)
    rule.place({senders[row]: 1 / len(heard) for row in heard}, b)
    return rule(k, field, median, rows, [True] * len(heard))[0]
