"""Features whose scale decides whether a model can learn from them."""

from contextlib import suppress
from pathlib import Path

import numpy as np
from numpy.typing import NDArray

from byzmesh.core import BadInput, PluginFailed
from byzmesh.core.plugins import Choice, store
from byzmesh.data.dataset import Dataset, Task

MOST_ROWS = 2000
MOST_RATIO = 30
"""A step that suits the largest feature moves the weight of one that is so much smaller a thousand times too slowly."""
MOST_SIZE = 10
"""The root mean square of features beyond which a step that suits them hardly moves the bias."""
_IN_PYTHON = ' In Python, that is dataset={"name": data, "normalize": True}.'


def says_scale(data: Choice) -> bool:
    """Whether the user has said what is to be standardized."""
    return bool(data.options.keys() & {"normalize", "read_as"})


def check_scales(dataset: Dataset, data: Choice) -> None:
    """Refuse features for which no step size suits all weights. The bias counts as a feature of 1."""
    if (x := _unscaled_features(dataset, data)) is None:
        return
    name = Path(store.short_name(data.name)).name
    if len(dataset.task.shape) == 1 and not dataset.train.drawer:
        _check_columns(x, name, _IN_PYTHON * data.name.endswith(".pkl"))
    if (size := _size(x)) > MOST_SIZE or 0 < abs(x).max() < 1 / MOST_RATIO:
        raise BadInput(
            f"The features of {name} have a size of about {size:.3g}, and the default step size suits about 1. "
            f"Give the data set the options mean={x.mean():.3g},std={x.std():.3g}, or give --lr."
        )


def on_large_features(dataset: Dataset, data: Choice) -> list[str]:
    """For a user's model, which may well scale them itself."""
    if (x := _unscaled_features(dataset, data)) is None or (size := _size(x)) <= MOST_SIZE:
        return []
    advice = "Unless your model scales them, give the data set the options mean= and std=, or give --lr."
    return [f"The features have a size of about {size:.3g}, and the default step size suits about 1. {advice}"]


def _unscaled_features(dataset: Dataset, data: Choice) -> NDArray[np.float64] | None:
    """Some of them, unless they are standardized, are tokens, or are as the user has said."""
    train, task = dataset.train, dataset.task
    if says_scale(data) or dataset.encoding or not task.dtype.startswith("float"):
        return None
    most = 32 if train.drawer or len(task.shape) > 1 else MOST_ROWS
    return task.features(train[:: -(-len(train) // most)].loaded().x).astype(np.float64)


def _size(x: NDArray[np.float64]) -> float:
    return float(np.sqrt(np.square(x).mean()))


def _check_columns(x: NDArray[np.float64], name: str, hint: str) -> None:
    largest, spans = max(1.0, float(abs(x).max())), np.ptp(x, axis=0)
    varying = spans > 0
    typical = float(np.quantile(spans[varying], 0.5, method="lower")) if varying.any() else 0.0
    # A column that is mostly one value, as a pixel at an image's edge is, says little about the scale.
    dense = (x != np.median(x, axis=0)).mean(axis=0) > 0.5
    least = min(typical, float(spans[dense].min(initial=np.inf)))
    if largest > MOST_RATIO * least:
        found = f"Some features of {name} vary by only {least:.3g}, beside others or a bias of {largest:.3g}"
        raise BadInput(
            f"{found}, so no step size suits them all. Give the data set the option normalize=true to standardize each "
            f"column, or normalize=false to train on them as they are.{hint}"
        )


def looks_up_features(model: Choice, task: Task) -> bool:
    """Whether a user's model takes its features for ids: it has an embedding, or takes 0 but not a negative number."""
    import torch

    from byzmesh.learning.building import build
    from byzmesh.learning.config import Wiring

    try:
        module = build(model, task, 0, Wiring(lazy=False)).eval()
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
