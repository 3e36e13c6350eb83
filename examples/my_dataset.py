"""launch --dataset examples/my_dataset.py:my_dataset"""

import numpy as np


def my_dataset(source, *, noise: float = 0.3):
    """Four clouds on a circle."""
    rng = np.random.default_rng(source.seed)
    y = rng.integers(4, size=3000)
    x = np.column_stack([np.cos(y * np.pi / 2), np.sin(y * np.pi / 2)]) + rng.normal(scale=noise, size=(3000, 2))
    return x[:2000], y[:2000], x[2000:], y[2000:]
