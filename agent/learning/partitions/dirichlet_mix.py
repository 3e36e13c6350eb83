from __future__ import annotations

from typing import TYPE_CHECKING, Annotated

from annotated_types import Gt

if TYPE_CHECKING:
    from agent.learning.dealing import Deck, Indices


def dirichlet_mix(deck: Deck, *, beta: Annotated[float, Gt(0)] = 1.0) -> list[Indices]:
    """Equal shards, each by its own Dir(beta) class mix. Whole classes may go unheld.

    A holder whose class has run out moves on to the class that it weighs next highest.
    """
    import numpy as np

    from agent.learning.dealing import apportion, shares

    left = deck.supply.copy()
    counts = np.zeros((deck.holders, deck.classes), np.int64)
    for row, logs in zip(counts, deck.log_gamma(beta), strict=True):
        row[:] = np.minimum(apportion(deck.each, shares(logs)), left)
        for c in np.argsort(-logs):
            row[c] += min(deck.each - row.sum(), left[c] - row[c])
        left -= row
    return deck.deal(counts)
