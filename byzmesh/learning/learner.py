"""An agent's model on its shard: local steps, gradients and losses."""

import math
from collections.abc import Callable, Mapping
from contextlib import nullcontext
from functools import partial
from typing import Any

import torch
from torch import Tensor

from byzmesh.core import Array, Logbook, PluginFailed, as_tensor, magnitude, shared
from byzmesh.core.devices import pick_device
from byzmesh.core.plugins import seed_device, seed_globals
from byzmesh.core.streams import Draws
from byzmesh.data.dataset import Samples
from byzmesh.learning.batches import batches_of
from byzmesh.learning.config import Training
from byzmesh.learning.criteria import loss_of
from byzmesh.learning.flat import FlatModel, views
from byzmesh.learning.inventory import Inventory, differing, inventory_of
from byzmesh.learning.modules.linear import Softmax, SoftmaxGradient
from byzmesh.learning.passing import inputs_of, on_device
from byzmesh.learning.schedules import ScheduleContext
from byzmesh.learning.schedules.registry import SCHEDULES
from byzmesh.learning.state_dicts import extra_state, load_states
from byzmesh.learning.stepping import FlatSGD
from byzmesh.learning.tampering import Tampering
from byzmesh.learning.torch_step import TorchStep, made_optimizer

CHANGED = "changed"


class Learner:
    """Every batch follows from the round, and from how often that round has asked for one (`repeat`).

    Without data, as an attacker may be, the model stays as it is, and every loss and gradient is 0.
    """

    def __init__(
        self,
        training: Training,
        shard: Samples,
        seed: int,
        agent: int,
        rounds: int,
        log: Logbook,
        slot: int = 0,
        start: Mapping[str, Array] | None = None,
    ) -> None:
        """`start` is what `--init` gave."""
        self._training, self._log, self._has_data = training, log, len(shard) > 0
        self._seeds = Draws(lambda rng, n: rng.integers(2**63, size=n), seed, "dropout", agent)
        device = pick_device(training.hardware.device, slot)
        self.flat = FlatModel.starting(training, seed, device, start or {})  # first: an optimizer may copy the weights
        self.model, self.parameters = self.flat.vector, self.flat.parameters
        self._trained = self.model[: self.parameters]
        self.tampering: Tampering | None = None
        self._criterion = loss_of(training.task, training.wiring, self.flat.own_loss, training=True)
        self._is_users = self.flat.is_plugin or training.loss is not None
        self._has_own_code = training.has_own_code
        optimizer, scheduler = made_optimizer(training, self.flat)
        closed = isinstance(self.flat.module, Softmax) and self.model.is_cpu and optimizer is None
        closed &= training.task.name == "classification" and not (self._is_users or training.step.amp)
        self._precision = (
            partial(torch.autocast, self.model.device.type, torch.bfloat16) if training.step.amp else nullcontext
        )
        for layer in self.flat.cudnn_rnns if training.step.amp else ():
            vars(layer)["forward"] = partial(_in_float32, layer.forward)
        self._batches = batches_of(shard, training, seed, agent, sharing=closed)
        make = partial(torch.zeros_like, self._trained)
        self._gradient = shared(("gradient", self.parameters), make) if closed else make()
        self._round = -1
        self._closed_form: SoftmaxGradient | None = None
        if closed:
            size = len(self._batches.y)
            self._closed_form = SoftmaxGradient(self.model, self._gradient, training.task.classes, size)
        else:
            self._shares = list(zip(self.flat.trained, views(self._gradient, self.flat.trained), strict=True))
        self.stepper: FlatSGD | TorchStep
        self.step_size: Callable[[int], float]
        """From k to α_k, by the schedule or by the user's scheduler."""
        schedule, context = (
            SCHEDULES.bind(training.schedule),
            ScheduleContext(training.step.lr, training.step.l2, rounds),
        )
        self.step_size = lambda k: schedule(k, context)
        if optimizer is None:
            self.stepper = FlatSGD(self._trained, self._gradient, self._flat_backward, training)
        else:
            self.stepper = TorchStep(optimizer, scheduler, self.flat, self._backward, training)
            self.step_size = self.stepper.scheduled_size if scheduler else self.step_size
        objects = self.flat.parts | {"optimizer": optimizer, "scheduler": scheduler}
        self._own_objects = objects if self._has_own_code else {}
        self._at_first = self.inventory()

    def step(self, k: int, repeat: int = 0) -> None:
        """Take round k's local steps."""
        size = self.step_size(k)
        for step in range(self._training.step.local_steps * self._has_data):
            self._load(k, step, repeat)
            frozen = self._tamper(self.tampering) if self.tampering else None
            held = None if frozen is None else self._trained[frozen]
            self.stepper.step(size)
            if held is not None:
                self._trained[frozen] = held

    def gradient(self, k: int, repeat: int = 0) -> Tensor:
        """A new vector: ∇loss + l2·x on one batch, with zeros for BatchNorm's statistics."""
        if not self._has_data:
            return torch.zeros_like(self.model)
        self._load(k, 0, repeat)
        frozen = self._tamper(self.tampering) if self.tampering else None
        self._flat_backward(1.0)
        gradient = self._gradient.add(self._trained, alpha=self._training.step.l2)
        if frozen is not None:
            gradient[frozen] = 0
        statistics = len(self.model) - self.parameters
        return torch.nn.functional.pad(gradient, (0, statistics)) if statistics else gradient

    def loss(self, candidate: Array, k: int) -> float:
        """The loss of another model on round k's latest batch."""
        if len(candidate) != len(self.model):
            raise PluginFailed("The rule asked for the loss of a value that is not a model. Use another --rule.")
        if not self._has_data:
            return 0.0
        if k != self._round:
            self._load(k, self._training.step.local_steps - 1, 0)
        if self._closed_form:
            self._batches.load(*self._batch)
            return self._closed_form.loss(candidate, self._features, self._labels)
        with torch.no_grad(), self.flat.holding(as_tensor(candidate)):
            return float(self._loss())

    def state(self) -> dict[str, Any]:
        """What a checkpoint must hold."""
        state = self.flat.live | self.stepper.state()
        if self._has_own_code:
            with self.flat.blamed():
                state |= {"modules": extra_state(self.flat.parts), CHANGED: self.changed()}
        return state

    def restore(self, state: dict[str, Any]) -> None:
        """Take over what a checkpoint holds of `state()`."""
        self.flat.restore(state)
        if state.get("modules"):
            with self.flat.in_use(), self.flat.blamed():
                load_states(self.flat.parts, state["modules"])
        self.stepper.restore(state)

    def inventory(self) -> Inventory:
        """What the model, the loss and the optimizer keep in their attributes, if any of them is the user's."""
        return inventory_of(self._own_objects)

    def changed(self) -> Inventory:
        """The part of that which training has changed. By it, `resume` knows whether a checkpoint was whole."""
        return differing(self.inventory(), self._at_first)

    def _load(self, k: int, step: int, repeat: int) -> None:
        self._round, self._batch = k, (k * self._training.step.local_steps + step, repeat)
        self._batches.load(*self._batch)
        self._features, self._labels = self._batches.x, self._batches.y

    def _tamper(self, tampering: Tampering) -> Tensor | None:
        """Change the loaded batch. Returns the coordinates that must not move: those of the largest clean gradient."""
        frozen, seed = None, int(self._seeds.at(*self._batch)) ^ 1  # not dropout's draws again
        if tampering.quiet is not None:
            self._flat_backward(1.0)
            frozen = self._gradient.abs().topk(round((1 - tampering.quiet) * self.parameters), sorted=False).indices
        self._features, self._labels = tampering.batch(self._features, self._labels, self._training.task, seed)
        return frozen

    def _flat_backward(self, factor: float) -> None:
        """Put factor·∇loss, clipped, into the flat gradient."""
        most = self._training.step.clip_norm
        if self._closed_form:
            self._closed_form(self._features, self._labels, 1.0 if most else factor)
        else:
            self._autograd()
        if most:  # as torch's clip_grad_norm_ has it
            self._gradient.mul_(factor * (most / (self._gradient.norm() + 1e-6)).clamp(max=1))
        elif not self._closed_form:
            self._gradient.mul_(factor)

    def _autograd(self) -> None:
        self._gradient.zero_()
        for parameter, share in self._shares:
            parameter.grad = share if parameter.dtype == share.dtype else None
        with self.flat.in_use():
            self._backward()
        for parameter, share in self._shares:
            if parameter.grad is not share and parameter.grad is not None:
                share.copy_(parameter.grad.to_dense())

    def _backward(self) -> Tensor:
        with self._precision():
            loss = self._loss()
        with self.flat.blamed():
            loss.backward()
        gradients = [each.grad for each in self.flat.trained if each.grad is not None] if self._is_users else []
        if not math.isfinite(sum(gradient.sum() for gradient in gradients)):
            who = f"The model {self._training.model.name}" + " or its loss" * bool(self._training.loss)
            largest = magnitude(self._trained)
            self._log.check_finite(who, self._round, largest, *(each.to_dense().flatten() for each in gradients))
        return loss.detach()

    def _loss(self) -> Tensor:
        """Dropout's masks depend on the batch alone, so all candidates are compared under the same ones."""
        seed = int(self._seeds.at(*self._batch))
        seed_globals(seed) if self._has_own_code else seed_device(self.model.device, seed)
        y = as_tensor(self._labels).to(self.model.device, non_blocking=True)
        with self.flat.blamed():
            return self._criterion(self.flat.output(self._inputs()), y).mean()

    def _inputs(self) -> Any:
        task, device = self._training.task, self.model.device
        if not task.is_one_array:
            return on_device(inputs_of(task, self._features), device)
        # From memory that is not pinned, such a copy has read its source by the time it returns.
        return as_tensor(self._features).to(device, non_blocking=True, copy=self.flat.is_plugin)


def _in_float32(forward: Callable[..., Any], *args: Any, **kwargs: Any) -> Any:
    """Whatever type is asked for, autocast gives cuDNN's recurrent layers float16, where small gradients vanish."""

    def widened(value: Any) -> Any:
        return value if value is None else value.float() if hasattr(value, "float") else tuple(map(widened, value))

    with torch.autocast("cuda", enabled=False):
        return forward(*map(widened, args), **{name: widened(value) for name, value in kwargs.items()})
