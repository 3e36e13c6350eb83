from __future__ import annotations

from typing import TYPE_CHECKING, Annotated

from annotated_types import Gt

if TYPE_CHECKING:
    from agent.learning.dealing import Deck, Indices


def dirichlet(deck: Deck, *, beta: Annotated[float, Gt(0)] = 1.0) -> list[Indices]:
    """The usual split: each class is dealt over the holders by a Dir(beta) draw. Sizes vary."""
    import numpy as np

    from agent.learning.dealing import apportion, shares, top_up

    logs = deck.log_gamma(beta)
    counts = np.stack([apportion(deck.taken[c], shares(logs[:, c])) for c in range(deck.classes)], axis=1)
    return deck.deal(top_up(counts, min(10, deck.each)))
