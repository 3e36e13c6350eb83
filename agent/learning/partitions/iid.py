from __future__ import annotations

from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from agent.learning.dealing import Deck, Indices


def iid(deck: Deck) -> list[Indices]:
    """A seeded shuffle, cut into equal shards."""
    import numpy as np

    return [np.sort(shard) for shard in np.array_split(deck.order[: deck.total], deck.holders)]
