"""The step size, the weight decay and the starting scale of a run that names none."""

import math
from collections.abc import Iterable

import numpy as np

from byzmesh.core.plugins import Choice, settled_options
from byzmesh.data.dataset import Dataset, Indices
from byzmesh.learning.models import Rates
from byzmesh.learning.models.registry import MODELS
from byzmesh.learning.optimizers import Defaults
from byzmesh.learning.optimizers.registry import OPTIMIZERS
from launcher.config.experiment import Experiment
from launcher.planning.learning import Learning
from launcher.planning.scales import check_features, check_targets, on_large_features

LARGEST_DRAW = 0.1


def default_rates(given: Experiment, learning: Learning, shards: list[Indices]) -> dict[str, float]:
    """`lr` and `l2`, and for a linear model `init`."""
    rates, dataset = Rates.of(MODELS.of(learning.model)), learning.dataset
    is_users = MODELS.is_plugin(learning.model.name)
    power = 0.0 if is_users else _power(dataset, [np.arange(len(dataset.train))])
    found = {"lr": step_size(rates, learning, shards, power), "l2": weight_decay(rates, learning)}
    if is_users and not given.optimizer:
        found["l2"] = 0.0  # not even that of the task's optimizer
    if learning.size.convex:
        found["init"] = _starting_scale(dataset, power)
    return found


def checked_scales(learning: Learning, data: Choice) -> list[str]:
    """For a run without `--lr`: refuse data that the default does not suit, or warn where the model may cope."""
    if not learning.size.convex:
        check_targets(learning.dataset, data)
    if MODELS.is_plugin(learning.model.name):
        return on_large_features(learning.dataset, data)
    if not Rates.of(MODELS.of(learning.model)).any_scale:
        check_features(learning.dataset, data)
    return []


def step_size(rates: Rates, learning: Learning, shards: list[Indices], power: float) -> float:
    """What the model declares for this optimizer, on data whose samples have this mean of ‖a‖²."""
    dataset, family = learning.dataset, Defaults.of(OPTIMIZERS.of(learning.optimizer)).family
    shape = dataset.task.shape
    options = {} if MODELS.is_plugin(learning.model.name) else settled_options(MODELS, learning.model)
    if family == "other":
        return 1e-3
    lr = _rounded((rates.adam if family == "adam" else rates.sgd)(shape, power, **options), digits=2)
    if family == "adam" or dataset.task_name != "regression":
        return lr
    # A squared error has no bound, so the step must be safe on every shard.
    safe = rates.squared(shape, _power(dataset, shards), **options) if dataset.task.dtype.startswith("float") else 1.0
    if learning.size.convex:
        return _rounded(safe, digits=2)
    spread = np.sqrt(np.square(dataset.train.y, dtype=np.float64).mean())  # a network's curvature grows with that
    return _rounded(min(lr, safe / max(1, spread)), digits=2)


def weight_decay(rates: Rates, learning: Learning) -> float:
    """That of the optimizer, or else of the model."""
    declared = Defaults.of(OPTIMIZERS.of(learning.optimizer)).l2
    return rates.l2 if declared is None else declared


def _power(dataset: Dataset, parts: Iterable[Indices]) -> float:
    """The mean of ‖a‖² over the samples a of a part, for the part where that is largest. Tokens have none."""
    task, most = dataset.task, 32 if dataset.train.drawer else 2000
    if not task.dtype.startswith("float"):
        return 0.0
    if not task.is_one_array:
        x = dataset.features[:most]
        return float(np.square(x, dtype=np.float64).sum()) / len(x)
    drawn = (dataset.train[rows[:: -(-len(rows) // most)]].loaded() for rows in parts if len(rows))
    return max(float(np.square(task.features(each.x), dtype=np.float64).sum()) / len(each) for each in drawn)


def _starting_scale(dataset: Dataset, power: float) -> float:
    """Far enough from 0 that −x is an outlier, and so small that the first outputs spread by about 1 at most.

    A regression keeps whatever part of its start no sample speaks against, so its outputs spread by a tenth of that.
    """
    spread = 0.1 if dataset.task_name == "regression" else 1.0
    return _rounded(min(LARGEST_DRAW, spread / math.sqrt(1 + power)), digits=1)


def _rounded(value: float, digits: int) -> float:
    return float(f"{value:.{digits}g}")
