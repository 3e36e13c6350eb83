import math


def inverse_sqrt(k: int, rounds: int) -> float:
    """lr/√(k + 1)."""
    return 1 / math.sqrt(k + 1)
