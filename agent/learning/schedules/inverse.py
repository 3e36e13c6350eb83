from typing import Annotated

from annotated_types import Ge


def inverse(k: int, rounds: int, *, decay: Annotated[float, Ge(0)] = 0.01) -> float:
    """lr/(1 + decay·k)."""
    return 1 / (1 + decay * k)
