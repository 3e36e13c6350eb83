"""An agent as its algorithm sees it, and the driver of its round."""

from collections.abc import Callable, Generator
from typing import Any, Protocol, TypeVar

from byzmesh.algorithms.inbox import Inbox
from byzmesh.algorithms.messages import Message
from byzmesh.core import Array, Logbook, Tensor, as_array, as_kind_of, detach
from byzmesh.core import Generator as Stream

Round = Generator[Message, Inbox, None]
Algorithm = TypeVar("Algorithm", bound=Callable[..., Round])


def over_blocks(algorithm: Algorithm) -> Algorithm:
    """Declare that a built-in algorithm is an array program, which plays a whole block of agents at once.

    `agent.model`, every field and every value in `agent.state` then have a leading axis, unless the block is one
    agent. Of its inbox it may use only `aggregate`, and of its agent nothing that differs between agents.
    """
    algorithm.__dict__["over_blocks"] = True
    return algorithm


class Trainable(Protocol):
    """What an `Agent` needs of a `Learner`."""

    model: Tensor
    parameters: int

    @property
    def step_size(self) -> Callable[[int], float]:
        """From k to α_k."""

    def step(self, k: int, repeat: int) -> None:
        """Take round k's local steps."""

    def gradient(self, k: int, repeat: int) -> Tensor:
        """A new vector, from one batch of round k."""


class Agent:
    """The argument of an algorithm. Sockets, files and clocks are out of its sight."""

    def __init__(self, learner: Trainable, id: int, rounds: int, rng_at: Callable[[int], Stream], log: Logbook) -> None:
        self.id: int = id
        """The agent's id."""
        self.round: int = 0
        """The present round, counted from 0."""
        self.rounds: int = rounds
        """How many rounds the run has."""
        self.parameters: int = learner.parameters
        """How many leading entries of the model are trained. The rest are BatchNorm's statistics."""
        self.out_degree: int = 0
        """How many neighbours hear this agent in this round."""
        self.state: dict[Any, Any] = {}
        """What lasts from round to round, and is checkpointed."""
        self.log: Logbook = log
        """`agent.log(name, number)` adds a column to the metrics, and a curve to the report."""
        self._learner, self._rng_at, self._batches = learner, rng_at, 0
        self._rng: Stream | None = None
        self._model = self._array = as_array(learner.model)
        self._runs_plugin = False

    @property
    def model(self) -> Array:
        """The flat vector itself, which `step` changes in place: clone it to keep a value. Assigning to it copies."""
        self._detach()  # the caller may be about to write to it
        return self._model

    @model.setter
    def model(self, value: Array) -> None:
        if getattr(value, "shape", None) != self._array.shape:
            raise ValueError(f"agent.model takes a tensor of the shape {tuple(self._array.shape)}.")
        self._detach()
        self._array[:] = as_array(value)

    @property
    def lr(self) -> float:
        """This round's step size, by the schedule."""
        return self._learner.step_size(self.round)

    @property
    def rng(self) -> Stream:
        """A NumPy generator that is seeded by the run, the agent and the round."""
        self._rng = self._rng or self._rng_at(self.round)
        return self._rng

    def step(self) -> None:
        """Take this round's local steps with the optimizer, on fresh batches."""
        self._detach()
        self._batches += 1
        self._learner.step(self.round, self._batches - 1)

    def gradient(self) -> Array:
        """A new vector: the objective's gradient at the model, on a fresh batch, l2 included."""
        self._detach()  # a forward pass moves BatchNorm's statistics
        self._batches += 1
        return as_array(self._learner.gradient(self.round, self._batches - 1))

    def _detach(self) -> None:
        """A plug-in may have put the model itself into its state, meaning its present value."""
        if self._runs_plugin:
            detach(self.state, [self._array])


class RoundDriver:
    """Plays an algorithm from one `yield` to the next."""

    def __init__(self, algorithm: Callable[[Agent], Round], agent: Agent) -> None:
        self._algorithm, self.agent = algorithm, agent

    def restore(self, state: dict[Any, Any], is_plugin: bool) -> None:
        """A built-in algorithm's vectors are of the model's kind, which changes between a CPU and a GPU."""
        self.agent.state = state
        if not is_plugin:
            for key, value in state.items():
                if getattr(value, "ndim", 0):
                    state[key] = as_kind_of(self.agent._array, value)

    def begin(self, k: int, out_degree: int) -> Message:
        """The first message of round k."""
        agent = self.agent
        agent.round, agent.out_degree = k, out_degree
        agent._batches, agent._rng = 0, None
        self._round = self._algorithm(agent)
        return next(self._round)

    def advance(self, inbox: Inbox) -> Message | None:
        """The message of the round's next exchange, or None if the round is complete."""
        try:
            return self._round.send(inbox)
        except StopIteration:
            return None
