from __future__ import annotations

from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from agent.learning.dealing import Deck, Indices


def label(deck: Deck) -> list[Indices]:
    """Class c goes to holder c mod M; with more holders than classes, they share classes equally."""
    import numpy as np

    from agent.learning.dealing import apportion, top_up

    counts = np.zeros((deck.holders, deck.classes), np.int64)
    for c in range(deck.classes):
        owners = np.arange(c % deck.holders, deck.holders, deck.classes)
        counts[owners, c] = apportion(deck.taken[c], np.full(len(owners), 1 / len(owners)))
    return deck.deal(top_up(counts, 1))
