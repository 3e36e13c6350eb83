"""Count the steps of a script's optimizer."""

import inspect
import traceback
from collections.abc import Callable, Iterator, Sequence
from typing import Any

import torch
from torch import Tensor
from torch.optim.optimizer import Optimizer, register_optimizer_step_post_hook

from agent.script.tensors import ModelTensors
from byzmesh.core import BadInput

_STEP = Optimizer.profile_hook_step(lambda: None).__code__
"""That of the function which torch puts around every optimizer's step, and which calls the hooks."""


def parameters_of(optimizer: Any) -> Iterator[Tensor]:
    """All that it moves."""
    if not hasattr(optimizer, "param_groups"):
        advice = "Give a torch optimizer, or call mesh.mix(model) after each step instead."
        raise BadInput(f"attach got a {type(optimizer).__name__} as its optimizer. {advice}")
    return (parameter for group in optimizer.param_groups for parameter in group["params"])


class StepCounter:
    """An optimizer is known by its parameters, since libraries wrap it, and scripts make a new one for a new phase."""

    def __init__(self, tensors: ModelTensors, every: int, on_round: Callable[[], None]) -> None:
        self._tensors, self._every, self._on_round = tensors, every, on_round
        self._frozen = {id(tensor): name for name, tensor in tensors.fixed.items()}
        self._steps = 0
        self.optimizer: Any = None
        """The latest whose step counted."""
        self.watch([])
        register_optimizer_step_post_hook(torch.compiler.disable(self._after))

    def watch(self, optimizers: Sequence[Any]) -> None:
        """The steps of the last one count. With none, those of any that trains the model do."""
        self._counted = {id(each) for each in self._tensors.trained.values()}
        if optimizers:
            self.optimizer = optimizers[-1]
            self._counted &= {id(each) for each in parameters_of(self.optimizer)}
        if not self._counted:
            raise BadInput("The optimizer whose steps count trains nothing of this model. Give the one that does.")

    def _after(self, optimizer: Any, arguments: Any, named: Any) -> None:
        counts = False
        for parameter in parameters_of(optimizer):
            counts |= id(parameter) in self._counted
            if id(parameter) in self._frozen and parameter.grad is not None and parameter.requires_grad:
                raise BadInput(
                    f"The script trains {self._frozen[id(parameter)]}, which was frozen or in no optimizer at attach, "
                    "and so does not travel. Let it require a gradient then, and give attach all optimizers, or none."
                )
        if counts and not _is_inner_step():
            self.optimizer = optimizer
            self._steps += 1
            if self._steps % self._every == 0:
                self._on_round()


def _is_inner_step() -> bool:
    """A step may call that of a base class, or of an optimizer inside. The stack shows it, even after one raised."""
    return sum(frame.f_code is _STEP for frame, _ in traceback.walk_stack(inspect.currentframe())) > 1
