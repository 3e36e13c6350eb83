"""Features and targets whose scale decides whether a model can learn from them at the default step size."""

from contextlib import suppress
from pathlib import Path

import numpy as np
from numpy.typing import NDArray

from byzmesh.core import BadInput, PluginFailed
from byzmesh.core.plugins import Choice, store
from byzmesh.data.dataset import Dataset, Task
from byzmesh.data.forms import conventional_form

MOST_ROWS, MOST_IMAGES = 2000, 32
MOST_RATIO = 30
"""A step that suits the largest feature moves the weight of one that is so much smaller a thousand times too slowly."""
MOST_SIZE = 10
"""The root mean square beyond which a step that suits the values hardly moves the bias."""
LEAST_VARIANCE = 0.5
"""Of all features together. Below it, the weights that they need are more than the steps and l2 allow."""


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
        mean, std = dataset.mean + dataset.std * x.mean(), dataset.std * x.std()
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
    if (x := _unscaled_features(dataset, data)) is None or (largest := abs(x).max()) <= 5 * MOST_SIZE:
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
