def constant(k: int, rounds: int) -> float:
    """lr in every round."""
    return 1.0
