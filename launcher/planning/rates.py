"""The step size, the weight decay and the starting scale of a run that names none."""

import math

import numpy as np

from byzmesh.data.dataset import Dataset, Indices
from byzmesh.learning.models import Rates
from byzmesh.learning.models.registry import MODELS
from byzmesh.learning.optimizers import Defaults
from byzmesh.learning.optimizers.registry import OPTIMIZERS
from launcher.planning.learning import Learning

NEURAL_LR = 0.015
LARGEST_DRAW = 0.1


def default_rates(learning: Learning, shards: list[Indices]) -> dict[str, float]:
    """`lr` and `l2`, and for a linear model `init`."""
    declared, model = Defaults.of(OPTIMIZERS.of(learning.optimizer)), Rates.of(MODELS.of(learning.model))
    dataset, convex = learning.dataset, learning.size.convex
    power = mean_square(dataset, shards)
    lr = declared.lr or model.sgd(dataset.task.shape, power)
    if declared.adaptive:
        lr = model.adam(dataset.task.shape, power)
    if not declared.lr and dataset.task_name == "regression":
        lr = regression_rate(dataset, power, convex)
    rates = {"lr": _rounded(lr), "l2": model.l2 if declared.l2 is None else declared.l2}
    if convex:
        rates["init"] = _starting_scale(dataset, power)
    return rates


def mean_square(dataset: Dataset, shards: list[Indices]) -> float:
    """The mean of ‖a‖² over a shard's samples a, for the shard where that is largest. Tokens have none."""
    task, most = dataset.task, 32 if dataset.train.drawer else 2000
    if not task.dtype.startswith("float"):
        return 0.0
    parts = (dataset.train[shard[:: -(-len(shard) // most)]].loaded() for shard in shards if len(shard))
    return max(float(np.square(task.features(part.x), dtype=np.float64).sum()) / len(part) for part in parts)


def regression_rate(dataset: Dataset, power: float, convex: bool) -> float:
    """A squared error has no bound, so the step must suit the data's scale.

    For a linear model, L is at most twice the mean of ‖a‖², with the bias's 1 counted in a, and 1/L is safe on every
    shard. The curvature of a neural model also grows with the size of the targets.
    """
    rate = 0.5 / (1 + power) if dataset.task.dtype.startswith("float") else 1.0
    spread = np.sqrt(np.square(dataset.train.y, dtype=np.float64).mean())
    return _rounded(rate if convex else min(NEURAL_LR, rate / max(1, spread)))


def _starting_scale(dataset: Dataset, power: float) -> float:
    """Far enough from 0 that −x is an outlier, and so small that the first outputs spread by about 1 at most.

    A regression keeps whatever part of its start no sample speaks against, so its outputs spread by a tenth of that.
    """
    spread = 0.1 if dataset.task_name == "regression" else 1.0
    return _rounded(min(LARGEST_DRAW, spread / math.sqrt(1 + power)), digits=1)


def _rounded(value: float, digits: int = 2) -> float:
    return float(f"{value:.{digits}g}")
