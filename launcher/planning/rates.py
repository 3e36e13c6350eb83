"""The step size and the weight decay of a run that names none."""

import numpy as np

from byzmesh.data.dataset import Dataset, Indices
from byzmesh.learning.optimizers import Defaults
from byzmesh.learning.optimizers.registry import OPTIMIZERS
from launcher.planning.learning import Learning

NEURAL_LR = 0.015


def default_rates(learning: Learning, shards: list[Indices]) -> dict[str, float]:
    """The `lr` and `l2` of a run that gives neither."""
    declared, convex = Defaults.of(OPTIMIZERS.of(learning.optimizer)), learning.size.convex
    lr = declared.lr or (1.0 if convex else NEURAL_LR)
    if not declared.lr and learning.dataset.task_name == "regression":
        lr = _regression_rate(learning.dataset, shards, convex)
    return {"lr": lr, "l2": (0.01 if convex else 5e-4) if declared.l2 is None else declared.l2}


def _regression_rate(dataset: Dataset, shards: list[Indices], convex: bool) -> float:
    """A squared error has no bound, so the step must suit the data's scale.

    For a linear model, L is at most twice the mean of ‖a‖², with the bias's 1 counted in a, and 1/L is safe on every
    shard. The curvature of a neural model also grows with the size of the targets.
    """
    task, most = dataset.task, 32 if dataset.train.drawer else 2000
    parts = (dataset.train[shard[:: -(-len(shard) // most)]].loaded() for shard in shards if len(shard))
    squares = [np.square(task.features(part.x), dtype=np.float64).sum() / len(part) for part in parts]
    rate = 0.5 / (1 + max(squares)) if task.dtype.startswith("float") else 1.0
    spread = np.sqrt(np.square(dataset.train.y, dtype=np.float64).mean())
    return float(f"{rate if convex else min(NEURAL_LR, rate / max(1, spread)):.2g}")
