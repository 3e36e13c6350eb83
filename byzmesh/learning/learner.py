"""Local steps and gradients, for one agent or for a block of agents."""

from abc import ABC, abstractmethod
from collections.abc import Callable
from typing import Any

from torch import Tensor

from byzmesh.core import Array, PluginFailed, as_array, as_tensor, namespace
from byzmesh.core.streams import Draws
from byzmesh.learning.batches import Batches, StackedBatches
from byzmesh.learning.config import Training
from byzmesh.learning.schedules import ScheduleContext
from byzmesh.learning.schedules.registry import SCHEDULES
from byzmesh.learning.stepping import FlatSGD
from byzmesh.learning.tampering import Tampering
from byzmesh.learning.torch_step import TorchStep


class Learner(ABC):
    """Trains `model`, which is one agent's flat vector, or a matrix with a row for each agent of a block.

    Every batch follows from the round, and from how often that round has asked for one (`repeat`). Without data, as
    an attacker may be, the model stays as it is, and every loss and gradient is 0.
    """

    model: Tensor
    parameters: int
    """How many leading entries of a model are trained."""
    live: dict[str, Tensor]
    """All that training changes, as a snapshot holds it."""
    stepper: FlatSGD | TorchStep
    _batches: Batches | StackedBatches
    _trained: Array
    _gradient: Array

    def __init__(self, training: Training, seed: int, agent: int, rounds: int, has_data: bool) -> None:
        self._training, self._has_data = training, has_data
        self._seeds = Draws(lambda rng, n: rng.integers(2**63, size=n), seed, "dropout", agent)
        self._round = -1
        self.tampering: Tampering | None = None
        """Only an attacker has any, and it trains alone."""
        schedule = SCHEDULES.bind(training.schedule)
        context = ScheduleContext(training.step.lr, training.step.l2, rounds)
        self.step_size: Callable[[int], float] = lambda k: schedule(k, context)
        """From k to α_k, by the schedule or by the user's scheduler."""

    def step(self, k: int, repeat: int = 0) -> None:
        """Take round k's local steps."""
        size = self.step_size(k)
        if not self._has_data:
            return
        for step in range(self._training.step.local_steps):
            self._load(k, step, repeat)
            frozen = self._tamper(self.tampering) if self.tampering else None
            held = None if frozen is None else self._trained[frozen]
            self.stepper.step(size)
            if held is not None:
                self._trained[frozen] = held

    def gradient(self, k: int, repeat: int = 0) -> Tensor:
        """In new memory: ∇loss + l2·x on one batch, with zeros for BatchNorm's statistics."""
        model = as_array(self.model)
        whole = namespace(model).zeros_like(model)
        if self._has_data:
            self._load(k, 0, repeat)
            frozen = self._tamper(self.tampering) if self.tampering else None
            self._flat_backward(1.0)
            gradient = namespace(model).multiply(
                self._trained, self._training.step.l2, out=whole[..., : self.parameters]
            )
            gradient += self._gradient
            if frozen is not None:
                gradient[frozen] = 0
        return as_tensor(whole)

    def loss(self, candidate: Array, k: int, place: int = 0) -> float:
        """The loss of another model, on round k's latest batch of the agent at this place in the block."""
        if len(candidate) != self.model.shape[-1]:
            raise PluginFailed("The rule asked for the loss of a value that is not a model. Use another --rule.")
        if not self._has_data:
            return 0.0
        if k != self._round:
            self._load(k, self._training.step.local_steps - 1, 0)
        return self._loss_of(candidate, place)

    def state(self) -> dict[str, Any]:
        """What a checkpoint must hold. For a block, each value has a row per agent."""
        return self.live | self.stepper.state()

    @abstractmethod
    def restore(self, state: dict[str, Any]) -> None:
        """Take over what a checkpoint holds of `state()`."""

    def mend_statistics(self, own: Array, received: Array, is_model: bool) -> None:  # noqa: B027
        """Undo what can only be forged in one agent's received BatchNorm statistics."""

    @abstractmethod
    def _backward_into_gradient(self, factor: float) -> None:
        """Put factor·∇loss of the loaded batch into the flat gradient."""

    @abstractmethod
    def _loss_of(self, candidate: Array, place: int) -> float:
        """On the loaded batch."""

    def _load(self, k: int, step: int, repeat: int) -> None:
        self._round = k
        self._batch = k * self._training.step.local_steps + step, repeat
        self._batches.load(*self._batch)
        self._features, self._labels = self._batches.x, self._batches.y

    def _tamper(self, tampering: Tampering) -> Array | None:
        """Change the loaded batch. Returns the coordinates that must not move: those of the largest clean gradient."""
        frozen = None
        if tampering.quiet is not None:
            self._flat_backward(1.0)
            count = round((1 - tampering.quiet) * self.parameters)
            frozen = as_array(as_tensor(self._gradient).abs().topk(count, sorted=False).indices)
        seed = int(self._seeds.at(*self._batch)) ^ 1  # not dropout's draws again
        self._features, self._labels = tampering.batch(self._features, self._labels, self._training.task, seed)
        return frozen

    def _flat_backward(self, factor: float) -> None:
        """Put factor·∇loss, clipped as torch's clip_grad_norm_ has it, into the flat gradient."""
        most = self._training.step.clip_norm
        if not most:
            self._backward_into_gradient(factor)
            return
        self._backward_into_gradient(1.0)
        norm = namespace(self._gradient).linalg.vector_norm(self._gradient, axis=-1, keepdims=True)
        self._gradient *= factor * (most / (norm + 1e-6)).clip(max=1)
