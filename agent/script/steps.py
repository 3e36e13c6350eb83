"""Count the steps of a script's optimizer."""

import inspect
import traceback
from collections.abc import Callable, Iterator, Sequence
from typing import Any

from torch import Tensor
from torch.optim.optimizer import Optimizer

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
        self.stray_steps = 0
        """Since the last step that counted, by optimizers that train nothing of the model."""
        self.optimizer: Any = None
        """The latest whose step counted."""
        self.watch([])

    def watch(self, optimizers: Sequence[Any]) -> None:
        """The steps of the last one count. With none, those of any that trains the model do."""
        self._counted = set(self._tensors.trained)
        if optimizers:
            self.optimizer = optimizers[-1]
            self._counted = self._trained_by(self.optimizer)
        if not self._counted:
            raise BadInput("The optimizer whose steps count trains nothing of this model. Give the one that does.")

    def after_step(self, optimizer: Any) -> None:
        """For every optimizer of this process."""
        for parameter in parameters_of(optimizer):
            if id(parameter) in self._frozen and parameter.grad is not None and parameter.requires_grad:
                raise BadInput(
                    f"The script trains {self._frozen[id(parameter)]}, which was frozen or in no optimizer at attach, "
                    "and so does not travel. Let it require a gradient then, and give attach all optimizers, or none."
                )
        if _is_inner_step():
            return
        trained = self._trained_by(optimizer)
        self.stray_steps += not trained
        if not trained.isdisjoint(self._counted):
            self.optimizer, self.stray_steps = optimizer, 0
            self._steps += 1
            if self._steps % self._every == 0:
                self._on_round()

    def _trained_by(self, optimizer: Any) -> set[str]:
        """The names of the model's parameters that it moves, whichever tensors have those names by now."""
        own = {id(each) for each in parameters_of(optimizer)}
        names = {name for name, tensor in self._tensors.sent.items() if id(tensor) in own}
        if names or self._tensors.changed():
            return names
        return {name for name, tensor in self._tensors.current().items() if id(tensor) in own}


def _is_inner_step() -> bool:
    """A step may call that of a base class, or of an optimizer inside. The stack shows it, even after one raised."""
    return sum(frame.f_code is _STEP for frame, _ in traceback.walk_stack(inspect.currentframe())) > 1
