"""The tasks by name, and the checks around a user's own loss."""

import copy
from typing import Any

from byzmesh.core import Tensor
from byzmesh.core.plugins import Call, Contract, Registry
from byzmesh.learning.tasks import TaskKind, classification, language, multilabel, regression

TASKS: dict[str, TaskKind] = {
    each.__name__.rpartition(".")[2]: each.TASK for each in (classification, multilabel, regression, language)
}
SYNONYMS = dict.fromkeys(("y_true", "targets", "labels"), "target")
SYNONYMS |= dict.fromkeys(("y_pred", "y_score", "y_hat", "pred", "preds", "logits", "outputs"), "output")
"""scikit-learn and Keras put the target first."""


def checked(call: Call, output: Any, target: Tensor) -> Tensor:
    """The result of a loss or a metric: one value, or one for each sample."""
    import torch

    found = call(output, target)
    try:
        values = torch.as_tensor(found)
    except (TypeError, ValueError, RuntimeError):
        raise call.wrong(found, "a number, or one for each sample") from None
    values = values if values.is_floating_point() else values.double()
    if values.numel() == 1:
        return values.reshape(())
    if len(values) != len(target) and values.shape != (target.numel(),):
        raise call.wrong(values, f"a number, or one for each of the {len(target)} samples")
    return values.reshape(len(target), -1).mean(dim=1)


def as_function(thing: Any) -> Any:
    """A module such as nn.L1Loss(), or its class, as a function of the output and the target."""
    if not hasattr(thing, "forward"):
        return thing
    module = thing() if isinstance(thing, type) else thing
    if module is thing and any(parameter.requires_grad for parameter in module.parameters()):
        module = copy.deepcopy(thing)  # an installed package offers the same one to every agent

    def function(output: Any, target: Tensor) -> Any:
        return module.to(target.device)(output, target)

    vars(function).update({"loss_module": module} | ({"metric": module.metric} if hasattr(module, "metric") else {}))
    return function


CONTRACT = Contract(("output", "target"), checked, in_rounds=True, synonyms=SYNONYMS, prepared=as_function)
LOSSES = Registry("loss", "byzmesh.learning.tasks", CONTRACT)
