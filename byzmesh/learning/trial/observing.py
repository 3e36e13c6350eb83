"""What a module does, as far as that shows when it is run. These functions use the module up."""

import re
from contextlib import ExitStack
from typing import Any

import torch
from torch import Tensor, nn

from byzmesh.core import BadInput
from byzmesh.core.nested import leaves
from byzmesh.core.plugins import seed_globals
from byzmesh.data.forms import conventional_layout
from byzmesh.learning.building import Built, numbers_of, untrained
from byzmesh.learning.criteria import Criterion, main_output
from byzmesh.learning.outputs import entries_in
from byzmesh.learning.tensors import are_equal, is_dense
from byzmesh.learning.trial.ways import Example

MOST_STEPS, MOST_WORK, PROBES = 128, 10**7, 6
_RESHAPING = re.compile(r"(Squeeze|Unsqueeze|View|UnsafeView|Reshape|Select|Slice|Alias|Clone|ToCopy)")


def shapes_of(module: nn.Module) -> dict[str, Any]:
    """Of its parameters and buffers. A lazy one has none yet."""
    tensors = [*module.named_parameters(), *module.named_buffers()]
    return {name: None if nn.parameter.is_lazy(tensor) else tensor.shape for name, tensor in tensors}


def watching_channels(module: nn.Module, x: Any, who: str) -> ExitStack:
    """`Conv2d(shape[0], …)` on images with their channels last would run, and take their rows for channels."""
    hooks, channels = ExitStack(), []

    def check(layer: nn.Conv2d, inputs: tuple[Tensor, ...]) -> None:
        channels.append(layer.in_channels)
        if channels[0] == x.shape[1]:
            raise BadInput(f"{who} A convolution needs the channels first.")

    if isinstance(x, Tensor) and conventional_layout(x) == "channels first":
        for layer in (each for each in module.modules() if isinstance(each, nn.Conv2d)):
            hooks.enter_context(layer.register_forward_pre_hook(check))
    return hooks


def ends_in_softmax(output: Any) -> bool:
    """By the graph of an output that has a gradient."""
    node = getattr(main_output(output), "grad_fn", None)
    while node is not None and _RESHAPING.match(node.name()):
        node = node.next_functions[0][0]
    return node is not None and node.name().startswith("Softmax")


def sources_of(outputs: Any) -> set[Tensor]:
    """The tensors to which a backward pass from these would give a gradient."""
    nodes = [leaf.grad_fn for leaf in leaves(outputs) if isinstance(leaf, Tensor)]
    seen = set[Any]()
    while nodes:
        if (node := nodes.pop()) is not None and node not in seen:
            seen.add(node)
            nodes += [earlier for earlier, _ in node.next_functions]
    return {node.variable for node in seen if hasattr(node, "variable")}


@torch.no_grad()
def gives_probabilities(module: nn.Module, example: Example) -> bool:
    """Whether its outputs stay from 0 to 1 whatever its parameters are, as no logits do."""
    outputs = []
    for probe in range(PROBES):
        seed_globals(probe // 2)
        for parameter in (each for each in module.parameters() if each.requires_grad):
            parameter.normal_(std=3 if parameter.ndim < 2 else parameter[0].numel() ** -0.5).mul_((-1) ** probe)
        if (output := main_output(example.output_of(module))) is not None:
            outputs += output[output.isfinite()].tolist()
    return bool(outputs) and min(outputs) >= 0 and 0.5 < max(outputs) <= 1


def changed_by_training(built: Built, criterion: Criterion, example: Example) -> tuple[list[str], list[str]]:
    """Its buffers and frozen parameters, and its plain numbers. Some change only every so many steps."""
    module = built.root
    tensors, numbers = {name: each.detach().clone() for name, each in untrained(module).items()}, numbers_of(module)
    changed, work = set[str](), sum(each.numel() for each in module.parameters()) + 100 * entries_in(example.inputs)
    for step in range(min(MOST_STEPS, 2 + MOST_WORK // work)):
        seed_globals(step)
        built.module.zero_grad()  # a wrapper may have its own
        module.zero_grad()
        criterion(example.output_of(built.module), example.target).mean().backward()
        for parameter in module.parameters():
            if parameter.grad is not None:
                parameter.data.sub_(parameter.grad.to_dense().nan_to_num().sign(), alpha=1e-3)
        changed |= {name for name, now in untrained(module).items() if not are_equal(now, tensors.get(name, now))}
        changed |= {name for name, now in numbers_of(module).items() if now != numbers.get(name, now)}
        if step and changed.issuperset(tensors):
            break
    if thawed := [name for name, parameter in module.named_parameters() if parameter.requires_grad and name in tensors]:
        advice = "Leave it trainable, and detach it in forward for as long as it should not learn."
        raise BadInput(
            f"The model unfreezes {thawed[0]} as it trains, but what is trained is fixed at the start. {advice}"
        )
    if sparse := [name for name, tensor in tensors.items() if name in changed and not is_dense(tensor)]:
        advice = "Keep its values in a dense buffer, and make the sparse tensor from those in forward."
        raise BadInput(
            f"The model changes the sparse tensor {sparse[0]} as it trains, and only dense ones travel. {advice}"
        )
    return [name for name in tensors if name in changed], [name for name in numbers_of(module) if name in changed]
