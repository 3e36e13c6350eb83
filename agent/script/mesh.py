"""The `Mesh` that a script gets under `launch`."""

import os
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from dataclasses import asdict, replace
from pathlib import Path
from typing import Any

import torch
from filelock import FileLock
from torch.optim.optimizer import register_optimizer_step_post_hook

from agent.config import AgentConfig
from agent.delivery.base import Delivery
from agent.script.first_values import FirstValues
from agent.script.late_start import LateStart
from agent.script.learner import NEEDS_LOSS, ScriptLearner
from agent.script.loop import ScriptLoop
from agent.script.rows import Rows
from agent.script.seeding import Seeding
from agent.script.sharding import Sharding
from agent.script.start import agree_on_start
from agent.script.steps import StepCounter, parameters_of
from agent.script.tensors import ModelTensors
from agent.script.turns import Stopped, Turns
from byzmesh.compressors.registry import COMPRESSORS
from byzmesh.core import BadInput
from byzmesh.core.devices import as_current
from byzmesh.core.plugins.private import private_folder
from byzmesh.learning.triggers import Patch, StoredTrigger
from byzmesh.mesh import Mesh
from byzmesh.rules.registry import RULES
from byzmesh.runlog.records import AgentDir


class AgentMesh(Mesh):
    """Its methods run in the script's turn, while the round loop waits."""

    def __init__(self, config: AgentConfig, agent_dir: AgentDir, device: str, loop: ScriptLoop, turns: Turns) -> None:
        assert config.script
        super().__init__()
        self._config, self._script, self._device, self._loop, self._turns = config, config.script, device, loop, turns
        self._seeding, self._sharding = Seeding(config.seed, config.id), Sharding(config)
        self.id, self.agents = config.id, config.script.agents
        self.seed, self.run_seed, self.folder = self._seeding.seed, config.seed, agent_dir.output
        self._rows = Rows(loop.recorder, agent_dir, is_honest=config.attacker is None)
        self._first_values = FirstValues(self._on_training)
        self._tensors: ModelTensors | None = None
        self._counter: StepCounter | None = None
        self._late_start: LateStart | None = None
        self._watches_steps = False
        self._leaves_gpu_idle = device != "cpu"
        self.refusal: BadInput | None = None
        """The first that came in place of a round. It fails the run even if the script has caught it."""
        self._process, self._locks = os.getpid(), 0
        self.folder.mkdir(exist_ok=True)
        self._seeding.alike()

    @property
    def device(self) -> str:
        return self._device

    @property
    def has_model(self) -> bool:
        """Whether the script has called `attach` or `mix`."""
        return self._tensors is not None

    def shard(self, *data: Any, labels: Any = None) -> Any:
        self._check_caller("shard")
        with self._seeding.alike_meanwhile():
            part, facts = self._sharding.shard(data, labels)
        self._watch_steps()
        self.trigger = self._sharding.trigger.loaded() if self._sharding.trigger else None
        self._loop.recorder.tell("shard", {"shard": asdict(facts)})
        return part

    def attach(self, model: Any, optimizer: Any = None, *, loss: Callable[..., Any] | None = None) -> None:
        self._check_caller("attach")
        optimizers = list(optimizer) if isinstance(optimizer, list | tuple) else [optimizer] * (optimizer is not None)
        is_first = self._tensors is None
        optimized = {id(each) for one in optimizers for each in parameters_of(one)} if optimizers else None
        tensors = self._adopt(model, optimized, loss)
        every = self._config.training.step.local_steps
        if self._counter is None:
            self._counter = StepCounter(tensors, every, self._play)
            self._watch_steps()
        self._counter.watch(optimizers)
        if is_first:
            self._first_values.take()
            tensors.read(self._learner.parts)
            self._begin(tensors, has_start=True)
            local = self._learner.sharing.local
            shared = {name: part for name, part in self._learner.parts.items() if name not in local}
            self._late_start = LateStart(tensors, shared) if self._learner.has_data else None

    def mix(self, model: Any, *, loss: Callable[..., Any] | None = None) -> None:
        with self._noting_refusal():
            self._check_caller("mix")
            self._sharding.whole_data.check()
            self._mix(model, loss)

    def log(self, row: Mapping[str, Any] | None = None, /, **values: Any) -> None:
        if not self._turns.script_has_ended and not self._turns.loop_has_ended:
            self._check_caller("log")
            if not isinstance(row, Mapping | None):
                raise BadInput(f"log takes named numbers, as in log(loss=0.5), and not a {type(row).__name__}.")
            self._rows.log({str(name): value for name, value in (row or {}).items()} | values)

    @contextmanager
    def one_at_a_time(self) -> Iterator[None]:
        shared = Path(os.environ.get("BYZMESH_DATA") or os.devnull)  # all that the containers of a machine share
        folder = shared if shared.is_dir() and os.access(shared, os.W_OK) else private_folder("locks")
        self._locks += 1
        try:
            with FileLock(folder / ".byzmesh.lock", is_singleton=True):
                yield
        finally:
            self._locks -= 1

    def end(self) -> None:
        """The script is over. Returns once the loop is too."""
        self.keep_model()
        self._turns.script_has_ended = True
        self._turns.to_loop()

    def keep_model(self) -> None:
        """Save it as this agent's final one, unless that is too early or too late."""
        if self.has_model and not (self._turns.script_has_ended or self._turns.loop_has_ended):
            stray_steps = self._counter.stray_steps if self._counter else 0
            self._rows.end(self._learner.model, stray_steps, self._leaves_gpu_idle)

    def _mix(self, model: Any, loss: Callable[..., Any] | None) -> None:
        if self._tensors is not None:
            self._adopt(model, None, loss)
            self._play()
            return
        if self._config.training.step.local_steps > 1:
            raise BadInput("--local-steps counts an optimizer's steps, and mix plays a round at once. Leave it out.")
        tensors, first = self._adopt(model, None, loss), self._first_values.take()
        has_start = all(each in first for each in tensors.trained.values())
        if not has_start and self._config.algorithm.name != "dsgd":
            found = f"The algorithm {self._config.algorithm.name} may need the model from before its first step."
            raise BadInput(f"{found} Call mesh.attach(model) before the loop, and keep mix in it.")
        for name, part in self._learner.parts.items() if has_start else ():
            part.copy_(first.get(tensors.sent[name], tensors.sent[name]).detach())
        tensors.note_constants(first)
        self._learner.is_ahead = True
        self._begin(tensors, has_start)

    def _watch_steps(self) -> None:
        if not self._watches_steps:
            self._watches_steps = True
            register_optimizer_step_post_hook(torch.compiler.disable(self._after_step))

    def _after_step(self, optimizer: Any, arguments: Any, named: Any) -> None:
        if self._turns.is_scripts_turn:  # a plug-in may have an optimizer of its own
            with self._noting_refusal():
                self._sharding.whole_data.check()
                if self._counter:
                    self._counter.after_step(optimizer)

    @contextmanager
    def _noting_refusal(self) -> Iterator[None]:
        try:
            yield
        except BadInput as error:
            self.refusal = self.refusal or error
            raise

    def _on_training(self) -> None:
        if self._sharding.has_dealt:
            self._seeding.part()

    def _check_caller(self, call: str) -> None:
        if os.getpid() != self._process:
            raise BadInput(f"mesh.{call} was called in a process that the script started. Call it in the script's own.")
        if not self._turns.is_scripts_turn:
            raise BadInput(
                f"mesh.{call} was called during a round, by another thread or by the loss. Call it in the loop."
            )

    def _adopt(self, model: Any, optimized: set[int] | None, loss: Callable[..., Any] | None) -> ModelTensors:
        """Take the model for that of the run, or check that it still is."""
        if not (loss is None or callable(loss)):
            raise BadInput(f"loss= takes a function, and not a {type(loss).__name__}. {NEEDS_LOSS}")
        model = list(model) if isinstance(model, Iterator) else model
        if self._tensors is None:
            if loss is None and hasattr(RULES.of(self._config.rule), "by_loss"):
                raise BadInput(f"The rule {self._config.rule.name} judges models by their loss. {NEEDS_LOSS}")
            self._tensors = ModelTensors(model, optimized)
            self._learner = ScriptLearner(self._config, self._tensors, self._turns, self._device)
            self._learner.is_tampered = lambda: self._sharding.has_tampered
            self._learner.step_size = self._step_size
        else:
            self._tensors.follow(model)
        self._learner.loss_function = loss or self._learner.loss_function
        return self._tensors

    def _step_size(self, k: int) -> float:
        if not (self._counter and self._counter.optimizer):
            raise BadInput("The algorithm asks for agent.lr, which is the optimizer's. Give attach the optimizer.")
        return float(self._counter.optimizer.param_groups[0]["lr"])

    def _begin(self, tensors: ModelTensors, has_start: bool) -> None:
        """Without `has_start`, the flat vector holds zeros in place of a start that is not known."""
        config = self._settled(tensors.entries)

        def agree(delivery: Delivery) -> None:
            vector, own = self._learner.model, self._learner.model.clone()
            agree_on_start(delivery, config.id, self._script, tensors, vector)
            if has_start and not vector.equal(own):  # steps that were taken from another start are dropped
                tensors.write(self._learner.parts, constants_too=True)
                tensors.note_constants()

        def play() -> None:
            with as_current(self._device):
                self._loop.run(config, self._learner, agree)

        gamma = config.compression.gamma if config.compression else None
        self._rows.watch(tensors, gamma, keeps_fixed=config.attacker is None and self._script.parent is None)
        self._seeding.part()
        self._turns.start_loop(play)
        self._play()

    def _settled(self, entries: int) -> AgentConfig:
        """With what hangs on the model and on the data."""
        config = self._config
        if config.compression and self._script.lag_limits:
            compressor = config.compression.compressor
            with self._seeding.alike_meanwhile():
                gamma = self._script.lag_limits.gamma(compressor, COMPRESSORS.bind(compressor)(entries), entries)[0]
            config = replace(config, compression=replace(config.compression, gamma=gamma))
        if config.attacker and self._script.backdoor:  # only `shard` stamps, and that may be yet to come
            trigger = self._sharding.trigger or StoredTrigger(0, Patch([[]]))
            config = replace(config, attacker=replace(config.attacker, trigger=trigger))
        return config

    def _play(self) -> None:
        """Hand the script's steps to the loop, and wait until that wants the next."""
        if os.getpid() != self._process or not self._turns.is_scripts_turn or self._turns.script_has_ended:
            return
        if self._locks:
            raise BadInput("Inside one_at_a_time no round can be played, since the others wait. End that block first.")
        if self._late_start:
            self._loop.recorder.tell("first_step", {"set_late": self._late_start.take()})
            self._late_start = None
        self._turns.to_loop()
        if self._leaves_gpu_idle and self._tensors:  # a trainer may move the model after `attach`, and back at its end
            self._leaves_gpu_idle = all(each.device.type == "cpu" for each in self._tensors.sent.values())
        if self._turns.loop_has_ended:
            raise Stopped
