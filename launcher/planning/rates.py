"""The default step size, weight decay and starting scale, and the scales of data that those suit."""

import math
from collections.abc import Iterable
from contextlib import suppress
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from byzmesh.core import BadInput, PluginFailed
from byzmesh.core.plugins import Choice, settled_options, store
from byzmesh.data.dataset import FEW, Dataset, Indices, Task
from byzmesh.data.forms import conventional_form
from byzmesh.learning.models import Rates
from byzmesh.learning.models.registry import MODELS
from byzmesh.learning.optimizers import Defaults
from byzmesh.learning.optimizers.registry import OPTIMIZERS
from byzmesh.privacy.config import expected_batch
from byzmesh.runlog.records import Plan
from launcher.config.experiment import Experiment
from launcher.planning.learning import Learning

LARGEST_DRAW = 0.1
MOST_ROWS, MOST_IMAGES = 2000, 32
MOST_RATIO = 30
"""A step that suits the largest feature moves the weight of one that is so much smaller a thousand times too slowly."""
MOST_SIZE = 10
"""The root mean square beyond which a step that suits the values hardly moves the bias."""
LEAST_VARIANCE = 0.5
"""Of all features together. Below it, the weights that they need are more than the steps and l2 allow."""
SIGNAL, CURVATURE_TIMES_RATE, OWN_MODELS_CURVATURE, REACH = 0.3, 40, 130, 10
"""Fitted constants of the step size under noise. benchmarks/private_step_size.py checks them on other cases."""


def default_rates(given: Experiment, learning: Learning, shards: list[Indices]) -> dict[str, float]:
    """`lr` and `l2`, and for a linear model `init`."""
    rates = Rates.of(MODELS.of(learning.model))
    dataset, power = learning.dataset, _mean_power(learning)
    is_users = MODELS.is_plugin(learning.model.name)
    found = {"lr": step_size(rates, learning, shards, power), "l2": weight_decay(rates, learning)}
    if is_users and not given.optimizer:
        found["l2"] = 0.0  # not even that of the task's optimizer
    if learning.size.convex:
        found["init"] = _starting_scale(dataset, power)
    return found


def step_size_under_noise(plan: Plan, learning: Learning) -> float:
    """The plan's, or less if the noise of `--privacy` would then add more to the loss than the steps take off.

    A step takes off about lr·signal, and its noise adds about lr²·variance·curvature, where models are averaged.
    """
    assert plan.privacy
    clip, batch = plan.privacy.clip, plan.settings.batch_size
    deviations = [
        clip * noise / expected_batch(batch, plan.agents[n].samples) for n, noise in plan.privacy.noises.items()
    ]
    variance = float(np.mean(np.square(deviations)))
    curvature = _curvature(learning)
    signal = SIGNAL * min(clip, math.sqrt(curvature))  # a larger clip leaves the gradients as they are
    most = signal * _averaged_agents(plan) / (variance * curvature)
    if Defaults.of(OPTIMIZERS.of(learning.optimizer)).family != "sgd":
        most *= math.sqrt(variance)  # Adam divides its steps by that
    return min(plan.settings.lr, _rounded(most, digits=1))


def _curvature(learning: Learning) -> float:
    """Roughly, the trace of the loss's Hessian. A built-in network's step size is inversely proportional to that."""
    if MODELS.is_plugin(learning.model.name):
        return OWN_MODELS_CURVATURE
    power = _mean_power(learning)
    if learning.size.convex:
        return 1 + power
    rate = Rates.of(MODELS.of(learning.model)).sgd(learning.dataset.task.shape, power, **_options(learning))
    return CURVATURE_TIMES_RATE / rate


def _averaged_agents(plan: Plan) -> float:
    """Over how many the noise in an agent's model is averaged. In a sparse graph, it hears little of distant ones."""
    if not plan.cooperates:
        return 1
    agents, heard = len(plan.honest), plan.settings.peers or math.inf
    if not plan.has_graph:
        return min(agents, heard)
    degree = float(np.mean([len(plan.agents[n].weights) for n in plan.honest]))
    return min(agents, 1 + REACH * min(degree, heard))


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
    options = _options(learning)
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


def _options(learning: Learning) -> dict[str, Any]:
    return {} if MODELS.is_plugin(learning.model.name) else settled_options(MODELS, learning.model)


def _mean_power(learning: Learning) -> float:
    """Over all training samples. Nothing is known of what a user's model makes of them."""
    dataset = learning.dataset
    return 0.0 if MODELS.is_plugin(learning.model.name) else _power(dataset, [np.arange(len(dataset.train))])


def _power(dataset: Dataset, parts: Iterable[Indices]) -> float:
    """The mean of ‖a‖² over the samples a of a part, for the part where that is largest. Tokens have none."""
    task = dataset.task
    most = 32 if dataset.train.drawer else 2000
    if not task.dtype.startswith("float"):
        return 0.0
    if not task.is_one_array:
        x = dataset.features[:most]
        return float(np.square(x, dtype=np.float64).sum()) / len(x)
    drawn = (dataset.train[rows[:: -(-len(rows) // most)]].loaded() for rows in parts if len(rows))
    return max(_sum_of_squares(task, each.x) / len(each) for each in drawn)


def _sum_of_squares(task: Task, stored: NDArray[Any]) -> float:
    """Of the features as the model sees them. A few rows at a time stay in the cache."""
    stretches = (task.features(stored[start : start + FEW]) for start in range(0, len(stored), FEW))
    return sum(float(np.square(each, dtype=np.float64).sum()) for each in stretches)


def _starting_scale(dataset: Dataset, power: float) -> float:
    """Far enough from 0 that −x is an outlier, and so small that the first outputs spread by about 1 at most.

    A regression keeps whatever part of its start no sample speaks against, so its outputs spread by a tenth of that.
    """
    spread = 0.1 if dataset.task_name == "regression" else 1.0
    return _rounded(min(LARGEST_DRAW, spread / math.sqrt(1 + power)), digits=1)


def _rounded(value: float, digits: int) -> float:
    return float(f"{value:.{digits}g}")


def says_scale(data: Choice) -> bool:
    """Whether the user has said what is to be standardized."""
    return "normalize" in data.options


def has_badly_scaled_rows(dataset: Dataset) -> bool:
    """Whether these are flat rows in memory, for which no step size suits all weights and the bias."""
    rows = dataset.train.x
    is_scaled = (dataset.mean, dataset.std) != (0, 1) or dataset.encoding
    if is_scaled or dataset.train.drawer or rows.ndim > 2 or dataset.task_name == "language":
        return False
    if conventional_form(rows, dataset.pixels).pixels or dataset.pixels is not None:
        return False
    x = rows[:: -(-len(rows) // MOST_ROWS)].astype(np.float64)
    x = x.reshape(len(x), -1)
    variance = x.var(axis=0).sum()
    # A column that is mostly one value, as a pixel at an image's edge is, says little about the scale.
    dense = (x != np.median(x, axis=0)).mean(axis=0) > 0.5
    is_uneven = abs(x).max() > MOST_RATIO * np.ptp(x[:, dense], axis=0).min(initial=np.inf)
    is_off_centre = np.square(x.mean(axis=0)).sum() > 4 * variance
    return bool(variance < LEAST_VARIANCE or _size(x) > MOST_SIZE or is_uneven or is_off_centre)


def check_features(dataset: Dataset, data: Choice) -> None:
    """Refuse features that are far too large or too small for a built-in model."""
    if (x := _unscaled_features(dataset, data)) is None:
        return
    if _size(x) > MOST_SIZE or (x.var(axis=0).sum() < LEAST_VARIANCE and 0 < abs(x).max() < 0.3):
        mean = dataset.mean + dataset.std * x.mean()
        std = dataset.std * x.std()
        raise BadInput(
            f"The features of {_name(data)} have a size of about {_size(x):.3g}, and the default step size suits "
            f"about 1. Give the data set the options mean={mean:.3g},std={std:.3g}, or give --lr."
        )


def check_targets(dataset: Dataset, data: Choice) -> None:
    """Refuse a regression that a network would take for ever to reach, since its targets are not standardized."""
    if dataset.task_name == "regression" and (size := _size(dataset.train.y)) > MOST_SIZE:
        raise BadInput(
            f"The targets of {_name(data)} have a size of about {size:.3g}, and no default step size suits that. They "
            "are not standardized for a model or a loss of your own, or under normalize=false. Scale them to about 1, "
            "or give --lr."
        )


def on_large_features(dataset: Dataset, data: Choice) -> list[str]:
    """For a user's model, which may well scale them itself."""
    x = _unscaled_features(dataset, data)
    if x is None:
        return []
    largest = abs(x).max()
    if largest <= 5 * MOST_SIZE:
        return []
    advice = "Unless your model scales them, give the data set the options mean= and std=, or give --lr."
    return [f"Features reach {largest:.3g}, and the default step size suits about 1. {advice}"]


def _unscaled_features(dataset: Dataset, data: Choice) -> NDArray[np.float64] | None:
    """Some of them, unless they are standardized, are tokens, or are as the user has said."""
    train, task = dataset.train, dataset.task
    if says_scale(data) or dataset.encoding or not (task.is_one_array and task.dtype.startswith("float")):
        return None
    most = MOST_IMAGES if train.drawer or len(task.shape) > 1 else MOST_ROWS
    return task.features(train[:: -(-len(train) // most)].loaded().x).astype(np.float64)


def _size(values: NDArray[np.float64]) -> float:
    return float(np.sqrt(np.square(values, dtype=np.float64).mean()))


def _name(data: Choice) -> str:
    return "your data" if data.name.endswith(".pkl") else Path(store.short_name(data.name)).name


def looks_up_features(model: Choice, task: Task) -> bool:
    """Whether a user's model takes its features for ids: it has an embedding, or takes 0 but not a negative number."""
    import torch

    from byzmesh.learning.building import as_made
    from byzmesh.learning.config import Wiring

    try:
        module = as_made(model, None, task, 0, Wiring(lazy=False)).module.eval()
    except (BadInput, PluginFailed):
        return False  # the trial will say why

    def takes(value: int, dtype: torch.dtype) -> bool:
        with suppress(Exception), torch.no_grad():
            module(torch.full((2, *task.shape), value, dtype=dtype))
            return True
        return False

    if any(isinstance(layer, torch.nn.Embedding | torch.nn.EmbeddingBag) for layer in module.modules()):
        return True
    return not takes(-(10**9), torch.float32) and (takes(0, torch.float32) or takes(0, torch.int64))
