"""What the trial refuses in a model and a loss, and what it remarks on."""

from collections.abc import Iterator, Mapping
from typing import Any

import torch
from torch import Tensor, nn

from byzmesh.core import BadInput
from byzmesh.core.nested import mapped
from byzmesh.core.plugins import Choice
from byzmesh.data.dataset import Dataset, Task
from byzmesh.learning.building import Built
from byzmesh.learning.config import Wiring
from byzmesh.learning.criteria import Criterion, main_output
from byzmesh.learning.passing import batch_of
from byzmesh.learning.tasks.registry import TASKS
from byzmesh.learning.tensors import is_dense
from byzmesh.learning.trial.calling import is_a_sum
from byzmesh.learning.trial.observing import ends_in_softmax, sources_of
from byzmesh.learning.trial.ways import Example


def check_parameters(model: Choice, made: Built) -> None:
    """Refuse those that cannot travel."""
    parameters = dict(made.root.named_parameters())
    if not any(each.requires_grad for each in parameters.values()):
        raise BadInput(f"The model {model.name} has no parameter to train. Keep its layers in attributes.")
    if any(each.is_complex() for each in parameters.values()):
        advice = "Keep their real and imaginary parts in a real one, and use torch.view_as_complex."
        raise BadInput(f"The model {model.name} has complex parameters, and only real ones can travel. {advice}")
    if sparse := [name for name, each in parameters.items() if each.requires_grad and not is_dense(each)]:
        advice = "Keep its values in a dense parameter, and make the sparse tensor from those in forward."
        raise BadInput(
            f"The model {model.name} trains the sparse tensor {sparse[0]}, and only dense ones travel. {advice}"
        )
    if made.loss and made.loss.module and any(map(nn.parameter.is_lazy, made.loss.module.parameters())):
        raise BadInput("The loss has lazy layers. Give them their sizes.")


def misfit(model: Choice, task: Task, output: Any, target: Tensor) -> BadInput:
    """The error for an output that the task's own loss cannot take."""
    if (main := main_output(output)) is None:
        keys = f" with the keys {', '.join(map(str, output))}" if isinstance(output, Mapping) else ""
        found = f"{type(output).__name__}{keys}"
    else:
        found = f"the shape {tuple(main.shape)}" + " as its first output" * (main is not output)
    wanted = TASKS[task.name].wanted(tuple(target.shape), task.classes)
    return BadInput(
        f"The model {model.name} returned {found}. For {task.name} it must return {wanted} for a batch of "
        f"{len(target)}: by themselves, first in a tuple, or as `logits`. Any other output needs a --loss."
    )


def check_gradient(loss: Choice, criterion: Criterion, trained: Any, y: Tensor, root: nn.Module) -> None:
    """Refuse a loss that trains nothing, or that has a parameter which nothing trains."""
    first, second = criterion(trained, y), criterion(trained, y)
    if not first.requires_grad:
        raise BadInput(f"The loss {loss.name} has no gradient. Compute it with torch, and without .item() or argmax.")
    if strays := (sources_of(first) & sources_of(second)) - sources_of(trained) - set(root.parameters()):
        raise BadInput(
            f"The loss {loss.name} uses a parameter of the shape {min(tuple(each.shape) for each in strays)}, which "
            "nothing would train. Give the loss as an nn.Module that holds it, or freeze it with requires_grad_(False)."
        )


def check_mean(loss: Choice, criterion: Criterion, module: nn.Module, example: Example, few: Dataset) -> None:
    """Refuse a loss that sums. This also tries it on what the model returns in evaluation."""
    if few.is_collated:  # its random transforms may differ the second time
        x, y = batch_of(few.train.joined(few.train), few.task)
    else:
        x, y = mapped(lambda tensor: torch.cat([tensor, tensor]), (example.inputs, example.target))
    once, twice = (example.output_of(module), example.target), (Example(x, y, example.passing).output_of(module), y)
    if is_a_sum(criterion, once, twice, 0.2 if few.is_collated else 1e-3):
        raise BadInput(f"The loss {loss.name} sums over the batch. Return the mean, or one value per sample.")


def norms_in_eval(root: nn.Module) -> Iterator[str]:
    """A single layer does not come in eval() from being pretrained, so the user put it there."""
    for prefix, parent in root.named_modules():
        for name, layer in parent.named_children():
            if parent.training and not layer.training and getattr(layer, "track_running_stats", False):
                yield f"{prefix}.{name}".lstrip(".")


def on_modes(norms: list[str], in_eval: list[str]) -> Iterator[str]:
    """Of the `norms_in_eval`, any that did not stay so."""
    if switched := [name for name in norms if name not in in_eval]:
        yield (
            f"The layer {switched[0]} is in eval(), but has parameters to train, so train() switches it back. "
            "To keep its statistics, freeze it, or let the model's train() put it in eval()."
        )


def on_precision(model: Choice, module: nn.Module, wiring: Wiring) -> Iterator[str]:
    """A remark on a model that is not float32."""
    if others := {str(each.dtype).removeprefix("torch.") for each in module.parameters()} - {"float32"}:
        fate = "It is trained" if wiring.as_float32 else "Between steps, its parameters are kept and sent"
        yield f"The model {model.name} is {min(others)}. {fate} in float32."


def on_the_output(model: Choice, output: Any, task: Task) -> list[str]:
    """Remarks on what the task's own loss makes of it."""
    notes = []
    if isinstance(output, tuple | list) and len(output) > 1:
        notes.append(f"The model {model.name} is trained on the first of its outputs. A --loss would get them all.")
    if task.name in ("classification", "language") and ends_in_softmax(output):
        notes.append(f"The model {model.name} ends in a softmax, and the loss applies another. Return the logits.")
    return notes
