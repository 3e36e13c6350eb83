"""The model with which an agent joins a run, or comes back to it."""

from collections.abc import Callable, Sequence

import numpy as np

from byzmesh.core import Array, as_array, as_tensor, copied
from byzmesh.rules.aggregator import Block, Member

Rule = Callable[[Block, Array, Array, Array], Array]
"""From a block, its own values, its rows and which of those are valid, to the results."""


def joining_model(
    rule: Rule, member: Member, own: Array, rows: Array, senders: Sequence[int], valid: Array, b: int
) -> Array:
    """The rule's aggregate of the neighbours, at equal weights.

    Rules lean on the own model, and a joiner's is out of date. So the median of those that were heard stands in for it,
    without any weight. Unless they are over 2b and at least two, one peer could set that. The own model then keeps its
    say, and stands in for those that were not heard, as in any round.
    """
    heard = valid.nonzero()[0].tolist()
    if not heard:
        return own
    ids = np.array(senders)
    if len(heard) < max(2, 2 * b + 1):
        rows[(~valid).tolist()] = own
        centre, weight = copied(own), 1 / (len(senders) + 1)
    else:
        rows, ids, valid = rows[heard], ids[heard], valid[heard]
        ranked = as_tensor(rows).sort(dim=0).values
        centre, weight = as_array(ranked[(len(heard) - 1) // 2] / 2 + ranked[len(heard) // 2] / 2), 1 / len(heard)
    block = Block([member], ids[None], np.full((1, len(ids)), weight), b)
    return rule(block, centre[None], rows[None], valid[None])[0]
