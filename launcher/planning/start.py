"""`--init`: the model that all agents start from."""

import json
import pickle
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np
from numpy.typing import NDArray

from byzmesh.core import BadInput, Module
from byzmesh.core.files import Arrays
from byzmesh.core.streams import stream
from byzmesh.data.columns import Encoding
from byzmesh.data.inputs import array_of
from byzmesh.data.units import Units
from byzmesh.learning.models.registry import MODELS
from byzmesh.runlog.records import Plan, RunFolder
from launcher.planning.cost import size_of

if TYPE_CHECKING:
    from byzmesh.learning.building import Built
    from byzmesh.learning.flat import FlatModel


def starting_point(init: float | Path | None, plan: Plan) -> tuple[Arrays | None, list[str]]:
    """What `--init` asks for, by a scale or by a file, and any warning. None stands for the model's usual start."""
    if init is None:
        return None, []
    is_draw = not isinstance(init, Path) and size_of(plan).convex
    if not isinstance(init, Path) and is_draw and not plan.wiring.loss_module:
        return {"model": _draw(init, size_of(plan).entries, plan.seed)}, []
    import torch

    from byzmesh.learning.flat import FlatModel
    from byzmesh.learning.state_dicts import packed

    given: dict[str, dict[str, Any]] = {}
    load = partial(_load, init, plan, given) if isinstance(init, Path) else None
    flat = FlatModel(plan.model, plan.data.task, plan.seed, "cpu", plan.wiring, plan.loss, load)
    if not isinstance(init, Path):
        with flat.in_use() as module:
            if is_draw:
                entries = sum(parameter.numel() for parameter in module.parameters())
                flat.vector[:entries] = torch.from_numpy(_draw(init, entries, plan.seed))
            else:
                for weight in (each for each in module.parameters() if each.requires_grad and each.dim() > 1):
                    weight.data.mul_(init)
    if not flat.vector.isfinite().all():
        raise BadInput(f"--init {init} gives a model that is not finite. Use another.")
    start = {name: np.asarray(array_of(tensor), order="C") for name, tensor in flat.live.items()}
    start |= packed(_beside_the_vector(given, flat))
    return start, [*_on_other_classes(init, plan), *_on_other_features(init, plan)] if isinstance(init, Path) else []


def _draw(scale: float, entries: int, seed: int) -> NDArray[np.float32]:
    draw = stream(seed, "init").standard_normal(entries, np.float32)
    return np.float32(scale) * draw if scale else np.zeros_like(draw)


def _load(init: Path, plan: Plan, given: dict[str, dict[str, Any]], built: "Built") -> None:
    """`given` gets the entries that differ from those that every process builds by itself."""
    module = built.module
    with _reading(init, f"{plan.model} for this data. Use the model.pt of such a run.") as state:
        given["model"] = _news(state, module)
        module.load_state_dict(state)  # which checks its keys and shapes
        module.load_state_dict(_as_trained(state, module, init, plan))
    if "loss" in built.parts and (beside := RunFolder(init.parent).loss).exists():
        with _reading(beside, "this run's loss. Copy model.pt to a folder without it.") as state:
            given["loss"] = _news(state, built.parts["loss"])
            built.parts["loss"].load_state_dict(state)


def _news(state: dict[str, Any], module: Module) -> dict[str, Any]:
    from byzmesh.learning.tensors import are_equal

    made = dict(module.named_parameters(remove_duplicate=False)) | dict(module.named_buffers(remove_duplicate=False))
    return {key: value for key, value in state.items() if key not in made or not are_equal(made[key], value)}


def _beside_the_vector(given: dict[str, dict[str, Any]], flat: "FlatModel") -> dict[str, dict[str, Any]]:
    """Frozen weights, constants and any extra state."""
    found = {}
    for owner, entries in given.items():
        module = flat.parts[owner]
        trained = {name for name, each in module.named_parameters(remove_duplicate=False) if each.requires_grad}
        if rest := {key: value for key, value in entries.items() if key not in trained}:
            found[owner] = rest
    return found


@contextmanager
def _reading(path: Path, wanted: str) -> Iterator[dict[str, Any]]:
    import torch

    try:
        yield torch.load(path, map_location="cpu", weights_only=True)
    except OSError as error:
        raise BadInput(f"Cannot read --init {path}: {error.strerror}. Give a scale or a model file.") from error
    except (RuntimeError, pickle.UnpicklingError, TypeError, AttributeError, EOFError, LookupError) as error:
        raise BadInput(f"{path} does not hold the state_dict of {wanted}") from error


def _as_trained(state: dict[str, Any], module: Module, init: Path, plan: Plan) -> dict[str, Any]:
    """A file's built-in model for this run's standardized features and targets, so that it predicts what it did."""
    from byzmesh.learning.units import standardized_state, state_for_features

    before = None if MODELS.is_plugin(plan.model.name) else _feature_units_beside(init, plan)
    if before and before != _feature_units_of(plan):
        state = state_for_features(state, module, before, _feature_units_of(plan))
    units = plan.data.task.units
    return standardized_state(state, module, units) if units else state


def _feature_units(encoding: Encoding | None, width: int, scale: float, shift: float) -> Units:
    """From raw numbers to the features: by their columns' statistics, and then by the options mean and std."""
    own = encoding.feature_units if encoding else Units([0.0] * width, [1.0] * width)
    deviations = np.array(own.deviations) / scale
    return Units((own.means - shift * deviations).tolist(), deviations.tolist())


def _feature_units_of(plan: Plan) -> Units:
    task = plan.data.task
    return _feature_units(plan.data.encoding, task.shape[0], task.scale, task.shift)


def _feature_units_beside(init: Path, plan: Plan) -> Units | None:
    """How the run that wrote this file standardized its rows of features. None if no model.json beside it says so."""
    with suppress(OSError, ValueError, KeyError, TypeError):
        facts = json.loads(RunFolder(init.parent).model_facts.read_bytes())
        if facts["shape"] == plan.data.task.shape and len(facts["shape"]) == 1:
            encoding = Encoding(**facts["columns"]) if facts["columns"] else None
            return _feature_units(encoding, facts["shape"][0], facts["scale"], facts["shift"])
    return None


def _on_other_features(init: Path, plan: Plan) -> list[str]:
    before = _feature_units_beside(init, plan)
    encoding = plan.data.encoding
    if before is None:
        if encoding and encoding.means:
            advice = "If its model was trained on the numbers as they are, give the data set normalize=false."
            return [f"This run standardizes its features, and no model.json beside {init} tells of its own. {advice}"]
        return []
    now = _feature_units_of(plan)
    if before == now or not MODELS.is_plugin(plan.model.name):
        return []
    as_given = _feature_units(None, len(now.means), 1, 0)
    if before == as_given and encoding and encoding.means and "normalize" not in plan.data.choice.options:
        found = f"The model in {init} was trained with normalize=false, and this run standardizes its features."
        raise BadInput(f"{found} Give the data set that option, or normalize=true to start from it all the same.")
    return [f"The model in {init} was trained on features that were standardized otherwise than this run's."]


def _on_other_classes(init: Path, plan: Plan) -> list[str]:
    with suppress(OSError, ValueError, KeyError, TypeError):
        if json.loads(RunFolder(init.parent).model_facts.read_bytes())["class_names"] != plan.data.class_names:
            return [f"The outputs of {init} had other names than this data's, so they now stand for other things."]
    return []
