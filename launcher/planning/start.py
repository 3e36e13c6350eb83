"""`--init`: the model that all agents start from."""

import pickle
from pathlib import Path

import numpy as np
from numpy.typing import NDArray

from byzmesh.core import BadInput
from byzmesh.core.plugins import Choice
from byzmesh.core.streams import stream
from byzmesh.data.dataset import Task
from launcher.planning.resources import model_size


def starting_point(init: float | Path | None, model: Choice, task: Task, seed: int) -> NDArray[np.float32] | None:
    """The flat model that `--init` asks for, by a scale or by a file. None stands for the model's usual start."""
    if init is None:
        return None
    if not isinstance(init, Path) and (size := model_size(model, task)).convex:
        return np.float32(init) * stream(seed, "init").standard_normal(size.entries, dtype=np.float32)
    import torch

    from byzmesh.learning.flat import FlatModel

    flat = FlatModel(model, task, seed)
    if isinstance(init, Path):
        try:
            flat.module.load_state_dict(torch.load(init, map_location="cpu", weights_only=True))
        except OSError as error:
            raise BadInput(f"Cannot read --init {init}: {error.strerror}. Give a scale or a model file.") from error
        except (RuntimeError, pickle.UnpicklingError, TypeError, AttributeError, EOFError, LookupError) as error:
            problem = f"{init} does not hold the state_dict of {model} for this data."
            raise BadInput(f"{problem} Use the model.pt of such a run.") from error
    else:
        for weight in (parameter for parameter in flat.module.parameters() if parameter.dim() > 1):
            weight.data.mul_(init)
    if not flat.vector.isfinite().all():
        raise BadInput(f"--init {init} gives a model that is not finite. Use another.")
    return flat.vector.numpy()
