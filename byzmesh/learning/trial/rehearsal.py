"""Take real steps as an agent would, and evaluate the result as a reader would."""

from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, replace
from functools import partial
from typing import Any

import torch
from torch import Tensor, nn

from byzmesh.core import BadInput, Logbook, PluginFailed
from byzmesh.core.plugins import Choice, seed_globals
from byzmesh.data.dataset import Samples
from byzmesh.learning.config import Training, Wiring
from byzmesh.learning.criteria import main_output
from byzmesh.learning.flat import FlatModel
from byzmesh.learning.module_learner import ModuleLearner
from byzmesh.learning.optimizers.registry import OPTIMIZERS
from byzmesh.learning.passing import batch_of, on_device
from byzmesh.learning.tensors import are_equal
from byzmesh.learning.torch_step import TorchStep
from byzmesh.learning.trial.resuming import lost_state, take_steps

STEPS = 3


@dataclass(frozen=True)
class Rehearsal:
    """A run's training, cut down to a few samples on the CPU."""

    training: Training
    samples: Samples
    rounds: int

    @classmethod
    def of(cls, training: Training, samples: Samples, batch: int, rounds: int) -> "Rehearsal":
        """With batches as small as any agent's."""
        # What a CPU cannot compute in bfloat16, a GPU may.
        amp = training.step.amp and training.hardware.device == "cpu"
        step = training.step.model_copy(update={"amp": amp, "local_steps": 1, "batch_size": min(batch, len(samples))})
        hardware = training.hardware.model_copy(update={"device": "cpu"})
        schedule = Choice("constant" if training.schedule.name == "constant" else "inverse")
        return cls(replace(training, step=step, hardware=hardware, schedule=schedule), samples, rounds)

    def checked_wiring(self) -> tuple[Wiring, list[str]]:
        """With how the optimizer steps, and what the user should know of that.

        Raises `BadInput` for what would fail an agent, or would be missing from its snapshots.
        """
        with self._refusing():
            closure, notes = (
                self._wants_closure() if OPTIMIZERS.is_plugin(self.training.optimizer.name) else (False, [])
            )
            learner = self._trained(closure, STEPS)
            learner.stepper.evaluated_vector()
            self._check_moved(learner)
            if learner.flat.is_plugin and learner.model.isfinite().all():
                _check_snapshot(learner.flat, self.training, batch_of(self.samples, self.training.task)[0])
        scheduler = isinstance(learner.stepper, TorchStep) and learner.stepper.scheduler is not None
        return replace(self.training.wiring, closure=closure, scheduler=scheduler), notes

    def lost_state(self, checkpoints: Iterable[dict[str, Any]]) -> str:
        """What a resumed agent would lack, as the end of a sentence. Empty if nothing."""
        with self._refusing():
            return lost_state(
                partial(self._trained, self.training.wiring.closure, 0), self.rounds, self._repeats, checkpoints
            )

    @property
    def _repeats(self) -> bool:
        """Whether the data gives the same batches when it is asked again."""
        return not self.samples.drawer or bool(self.samples.drawer.recipe.digest)

    def _trained(self, closure: bool, steps: int) -> ModuleLearner:
        training = replace(self.training, wiring=replace(self.training.wiring, closure=closure))
        learner = ModuleLearner(training, self.samples, 0, 0, self.rounds, Logbook())
        take_steps(learner, range(steps), self.rounds)
        return learner

    def _check_moved(self, learner: ModuleLearner) -> None:
        """An optimizer may step on copies of the parameters, as long as it writes them back."""
        own = [each for each in learner.flat.module.parameters() if each.requires_grad]
        if not (own and isinstance(learner.stepper, TorchStep) and set(own) <= set(learner.stepper.left_out)):
            return
        start, size = self._trained(False, 0).model, sum(each.numel() for each in own)
        if learner.model[:size].equal(start[:size]):
            name = self.training.optimizer.name
            raise BadInput(f"The optimizer {name} holds no parameter of the model. Give it those, and not a copy's.")

    def _wants_closure(self) -> tuple[bool, list[str]]:
        """Nearly every step() accepts one. It gets one if it fails without, or if it goes to other weights with it."""
        try:
            plain = self._trained(False, STEPS)
        except PluginFailed as error:
            try:
                self._trained(True, STEPS)
            except PluginFailed as other:
                raise (other if "closure" in str(error).splitlines()[-1].lower() else error) from other.__cause__
            return True, []
        try:
            given = self._trained(True, STEPS)
        except PluginFailed:
            return False, []
        assert isinstance(given.stepper, TorchStep)
        if not given.stepper.closures or are_equal(plain.model[: plain.parameters], given.model[: given.parameters]):
            return False, []
        return True, [
            f"The optimizer {self.training.optimizer.name} steps otherwise with a closure than without, and it gets "
            "one. If your loop gives it none, take the argument `closure` out of its step()."
        ]

    @contextmanager
    def _refusing(self) -> Iterator[None]:
        try:
            yield
        except PluginFailed as error:
            which = f"a trial before the run, with a batch of {self.training.step.batch_size}"
            raise BadInput(error.in_round(which)) from error.__cause__


def _check_snapshot(trained: FlatModel, training: Training, inputs: Any) -> None:
    """A reader, which has evaluated another model before, must get what the agent's own module gives."""
    reader = FlatModel(training.model, training.task, 0, "cpu", training.wiring, training.loss)
    with reader.evaluating({}):
        _output(reader, inputs)
    reader.restore(trained.live)
    reader.publish()
    suspects = _differing(trained.module, reader.module)
    with reader.evaluating(trained.live):
        read = _output(reader, inputs)
    with trained.blamed():
        trained.publish()
        trained.module.eval()
    own = _output(trained, inputs)
    if own is not None and read is not None and not torch.allclose(own, read, 1e-5, 1e-7, equal_nan=True):
        raise BadInput(
            f"The model {training.model.name} keeps a state outside its parameters and buffers"
            + f" ({', '.join(suspects[:3])})" * bool(suspects)
            + ", which would be neither averaged nor evaluated. Make it in __init__, with register_buffer."
        )


@torch.no_grad()
def _output(flat: FlatModel, inputs: Any) -> Tensor | None:
    seed_globals(0)
    main = main_output(flat.output(on_device(inputs, "cpu")))
    return None if main is None else main.clone()


def _differing(trained: nn.Module, fresh: nn.Module) -> list[str]:
    def plain(module: nn.Module) -> dict[str, Any]:
        held = (
            (prefix, vars(layer) | dict(layer.named_buffers(recurse=False))) for prefix, layer in module.named_modules()
        )
        pairs = ((f"{prefix}.{key}".lstrip("."), value) for prefix, values in held for key, value in values.items())
        return {name: value for name, value in pairs if isinstance(value, Tensor | int | float)}

    def are_same(a: Any, b: Any) -> bool:
        return are_equal(a, b) if isinstance(a, Tensor) and isinstance(b, Tensor) else type(a) is type(b) and a == b

    new = plain(fresh)
    return [name for name, value in plain(trained).items() if not are_same(value, new.get(name))]
